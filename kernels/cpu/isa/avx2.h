// AVX2 with FMA. common/simd.h lists what an instruction set defines.
#pragma once

#include "isa/dot4_product.h"
#include "isa/x86.h"

namespace gpukm::avx2 {

constexpr size_t kVectorBytes = 32, kVectorRegisters = 16;
using Floats = VectorOf<float, kVectorBytes>;
using Doubles = VectorOf<double, kVectorBytes>;
using Ints = VectorOf<i32, kVectorBytes>;

GPUKM_INLINE Floats load_first(const float* from, size_t count) {
    return _mm256_maskload_ps(from, (__m256i)(Ints{0, 1, 2, 3, 4, 5, 6, 7} < (i32)count));
}
GPUKM_INLINE Doubles load_first(const double* from, size_t count) {
    return _mm256_maskload_pd(from, (__m256i)(__m256i{0, 1, 2, 3} < (long long)count));
}
GPUKM_INLINE Doubles load_doubles(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
GPUKM_INLINE Doubles load_doubles(const float* from, size_t count) {
    return _mm256_cvtps_pd(_mm256_castps256_ps128(load_first(from, count)));
}
GPUKM_INLINE Floats load_floats(const double* from) {
    return _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd(from + 4)),
                           _mm256_cvtpd_ps(_mm256_loadu_pd(from)));
}
GPUKM_INLINE Floats load_floats(const Half* from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from));
}
GPUKM_INLINE Floats load_floats(const i8* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}
GPUKM_INLINE void store_bytes(i8* to, Ints a) {
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)a),
                                           _mm256_extracti128_si256((__m256i)a, 1));
    _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}
GPUKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
GPUKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return _mm256_fmadd_pd(a, b, c);
}
GPUKM_INLINE Floats minimum(Floats a, Floats b) { return _mm256_min_ps(a, b); }
GPUKM_INLINE Doubles minimum(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
GPUKM_INLINE Floats maximum(Floats a, Floats b) { return _mm256_max_ps(a, b); }
GPUKM_INLINE Doubles maximum(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
GPUKM_INLINE Floats square_root(Floats a) { return _mm256_sqrt_ps(a); }
GPUKM_INLINE u32 at_most(Floats a, Floats b) { return _mm256_movemask_ps((Floats)(a <= b)); }
GPUKM_INLINE u32 at_most(Doubles a, Doubles b) { return _mm256_movemask_pd((Doubles)(a <= b)); }
GPUKM_INLINE Ints dot4(Ints sum, Ints a, Ints b) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)a, (__m256i)b);
    sum += (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    asm("" : "+x"(sum));  // or GCC 12 copies every accumulator in each step
    return sum;
}

// A pair of products saturates at 2^15, so the unsigned factor has seven bits.
using Int8Product = Dot4Product<Ints, dot4, kVectorRegisters, 63>;

// `dot4` takes a second multiplication to widen its sums. These stay in the two 16-bit halves of a
// lane instead, where they may wrap until the offset is taken off.
struct ShortProduct {
    // By Cauchy-Schwarz a half's true sum is then at most 224 * 146, which is below 2^15.
    static constexpr double longest_half(int largest) { return largest == 127 ? 224 : 146; }

    static i32 offset(i32 first_half, i32 second_half) {
        return uint16_t(first_half * Int8Product::kOffset) |
               u32(second_half * Int8Product::kOffset) << 16;
    }

    static GPUKM_INLINE Ints without_offset(Ints sums, i32 offset) {
        const __m256i halves = _mm256_sub_epi16((__m256i)sums, _mm256_set1_epi32(offset));
        return (Ints)_mm256_madd_epi16(halves, _mm256_set1_epi16(1));
    }

    static GPUKM_INLINE void multiply(const i8* const* rows, size_t count, const u8* panel, size_t,
                                      size_t bytes, TileOf<i32>& out) {
        for (size_t r = 0; r < count; r++) __builtin_prefetch(rows[kTileRows + r]);
        for (size_t r = 0; r < count; r += 2) in_registers(rows + r, panel, bytes, out[r]);
    }

   private:
    using Shorts = VectorOf<uint16_t, kVectorBytes>;
    static constexpr size_t kVectors = kTileLanes * sizeof(i32) / kVectorBytes;

    // Two rows against the whole panel.
    static GPUKM_INLINE void in_registers(const i8* const* rows, const u8* panel, size_t bytes,
                                          i32* out) {
        Shorts sums[2 * kVectors] = {};
        GPUKM_UNROLL
        for (size_t i = 0; i < bytes; i += 4) {
            const __m256i first = _mm256_set1_epi32(unaligned<i32>(rows[0] + i));
            const __m256i second = _mm256_set1_epi32(unaligned<i32>(rows[1] + i));
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++) {
                const auto lanes = unaligned<__m256i>(panel + i * kTileLanes + v * kVectorBytes);
                sums[v] = added(sums[v], lanes, first);
                sums[kVectors + v] = added(sums[kVectors + v], lanes, second);
            }
        }
        GPUKM_UNROLL
        for (size_t v = 0; v < 2 * kVectors; v++) {
            const Shorts sum = sums[v];
            __builtin_memcpy(out + v * kVectorBytes / sizeof(i32), &sum, sizeof sum);
        }
    }

    static GPUKM_INLINE Shorts added(Shorts sum, __m256i lanes, __m256i four) {
        sum += (Shorts)_mm256_maddubs_epi16(lanes, four);
        asm("" : "+x"(sum));  // or GCC 12 reorders the sum, and spills its terms
        return sum;
    }
};

}  // namespace gpukm::avx2
