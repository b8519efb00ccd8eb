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

using Shorts = VectorOf<uint16_t, kVectorBytes>;

// In assembly, or GCC 12 reorders the sums, and copies or spills them in every step.
GPUKM_INLINE void add_pairs(Shorts& sum, __m256i a, __m256i b) {
    Shorts own = sum;
    asm("vpaddw %1, %0, %0" : "+x"(own) : "x"(_mm256_maddubs_epi16(a, b)));
    sum = own;
}

// `dot4` takes a second multiplication to widen its sums. These stay in the two 16-bit halves of a
// lane instead, for up to 64 columns, where they may wrap until the offset is taken off.
template <size_t kRows, size_t kVectors>
GPUKM_INLINE void add_short_products(const i8* const* rows, const u8* panel, Span columns,
                                     Shorts (&sums)[kRows][kVectors]) {
    for (size_t first = columns.first; first < columns.end; first += 16) {
        GPUKM_UNROLL
        for (size_t step = 0; step < 4; step++) {
            const size_t i = first + 4 * step;
            __m256i fours[kRows];
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++)
                fours[r] = _mm256_set1_epi32(unaligned<i32>(rows[r] + i));
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++) {
                const auto lanes = unaligned<__m256i>(panel + i * kTileLanes + v * kVectorBytes);
                GPUKM_UNROLL
                for (size_t r = 0; r < kRows; r++) add_pairs(sums[r][v], lanes, fours[r]);
            }
        }
    }
}

GPUKM_INLINE Ints add_halves(Shorts sums) {
    return (Ints)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}

struct ShortProduct {
    // By Cauchy-Schwarz a half's true sum is then at most 224 * 146, which is below 2^15.
    static constexpr double longest_half(int largest) { return largest == 127 ? 224 : 146; }

    static i32 offset(i32 first_half, i32 second_half) {
        return uint16_t(first_half * Int8Product::kOffset) | u32(second_half * Int8Product::kOffset)
                                                                 << 16;
    }

    static GPUKM_INLINE Ints without_offset(Ints sums, i32 offset) {
        return add_halves((Shorts)sums - (Shorts)_mm256_set1_epi32(offset));
    }

    static GPUKM_INLINE void multiply(const i8* const* rows, size_t count, const u8* panel, size_t,
                                      size_t bytes, TileOf<i32>& out) {
        for (size_t r = 0; r < count; r++) __builtin_prefetch(rows[kTileRows + r]);
        for (size_t r = 0; r < count; r += 2) {
            Shorts sums[2][4] = {};
            add_short_products(rows + r, panel, {0, bytes}, sums);
            GPUKM_UNROLL
            for (size_t i = 0; i < 8; i++) {
                const Shorts sum = sums[i / 4][i % 4];
                __builtin_memcpy(&out[r + i / 4][i % 4 * 8], &sum, sizeof sum);
            }
        }
    }

    struct Chunked;
};

// For any number of columns, 64 at a time. It takes each chunk's offset off as it goes.
struct ShortProduct::Chunked : ShortProduct {
    static GPUKM_INLINE Ints without_offset(Ints sums, i32) { return sums; }

    static GPUKM_INLINE void multiply(const i8* const* rows, size_t count, const u8* panel,
                                      size_t width, size_t bytes, TileOf<i32>& out) {
        for (size_t r = 0; r < count; r += width > 16 ? 2 : 4) {
            if (width > 16)
                in_registers<2, 4>(rows + r, panel, bytes, out + r);
            else if (width > 8)
                in_registers<4, 2>(rows + r, panel, bytes, out + r);
            else
                in_registers<4, 1>(rows + r, panel, bytes, out + r);
        }
    }

   private:
    template <size_t kRows, size_t kVectors>
    static GPUKM_INLINE void in_registers(const i8* const* rows, const u8* panel, size_t bytes,
                                          i32 (*out)[kTileLanes]) {
        Ints totals[kRows][kVectors] = {};
        for (size_t first = 0; first < bytes; first += 64) {
            const Span chunk{first, std::min(first + 64, bytes)};
            Shorts sums[kRows][kVectors];
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) {
                __builtin_prefetch(rows[kTileRows + r] + first);
                const Shorts start = negated_offset(rows[r], chunk);
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++) sums[r][v] = start;
            }
            add_short_products(rows, panel, chunk, sums);
            GPUKM_UNROLL
            for (size_t i = 0; i < kRows * kVectors; i++)
                totals[i / kVectors][i % kVectors] += add_halves(sums[i / kVectors][i % kVectors]);
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < kRows * kVectors; i++) {
            const Ints total = totals[i / kVectors][i % kVectors];
            __builtin_memcpy(&out[i / kVectors][i % kVectors * 8], &total, sizeof total);
        }
    }

    // A row's codes come in multiples of 16.
    static GPUKM_INLINE Shorts negated_offset(const i8* row, Span chunk) {
        const __m128i offsets = _mm_set1_epi8(Int8Product::kOffset);
        __m128i sums{};
        for (size_t i = chunk.first; i < chunk.end; i += 16)
            sums = _mm_sub_epi16(sums, _mm_maddubs_epi16(offsets, unaligned<__m128i>(row + i)));
        sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0b01'00'11'10));
        sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0b10'11'00'01));
        return (Shorts)_mm256_broadcastd_epi32(sums);
    }
};

}  // namespace gpukm::avx2
