// AVX-512 with VNNI. common/simd.h lists what an instruction set defines.
#pragma once

#include "isa/dot4_product.h"
#include "isa/x86.h"

namespace gpukm::avx512 {

constexpr size_t kVectorBytes = 64, kVectorRegisters = 32;
using Floats = VectorOf<float, kVectorBytes>;
using Doubles = VectorOf<double, kVectorBytes>;
using Ints = VectorOf<i32, kVectorBytes>;

GPUKM_INLINE Floats load_first(const float* from, size_t count) {
    return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}
GPUKM_INLINE Doubles load_first(const double* from, size_t count) {
    return _mm512_maskz_loadu_pd((1u << count) - 1, from);
}
GPUKM_INLINE Doubles load_doubles(const float* from) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}
GPUKM_INLINE Doubles load_doubles(const float* from, size_t count) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << count) - 1, from));
}
GPUKM_INLINE Floats load_floats(const double* from) {
    const __m512 low = _mm512_castps256_ps512(_mm512_cvtpd_ps(_mm512_loadu_pd(from)));
    return _mm512_insertf32x8(low, _mm512_cvtpd_ps(_mm512_loadu_pd(from + 8)), 1);
}
GPUKM_INLINE Floats load_floats(const Half* from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)from));
}
GPUKM_INLINE Floats load_floats(const i8* from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i*)from)));
}
GPUKM_INLINE void store_bytes(i8* to, Ints a) {
    _mm_storeu_si128((__m128i*)to, _mm512_cvtepi32_epi8((__m512i)a));
}
GPUKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
GPUKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return _mm512_fmadd_pd(a, b, c);
}
GPUKM_INLINE Floats minimum(Floats a, Floats b) { return _mm512_min_ps(a, b); }
GPUKM_INLINE Doubles minimum(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
GPUKM_INLINE Floats maximum(Floats a, Floats b) { return _mm512_max_ps(a, b); }
GPUKM_INLINE Doubles maximum(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
GPUKM_INLINE Floats square_root(Floats a) { return _mm512_sqrt_ps(a); }
GPUKM_INLINE u32 at_most(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
GPUKM_INLINE u32 at_most(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
GPUKM_INLINE float least(Floats a) {
    return least(_mm256_min_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1)));
}
GPUKM_INLINE float sum_lanes(Floats a) {
    return sum_lanes(_mm512_castps512_ps256(a) + _mm512_extractf32x8_ps(a, 1));
}
GPUKM_INLINE double sum_lanes(Doubles a) {
    return sum_lanes(_mm512_castpd512_pd256(a) + _mm512_extractf64x4_pd(a, 1));
}
// Inline assembly, because with the intrinsic GCC 12 copies every accumulator twice in each step.
GPUKM_INLINE Ints dot4(Ints sum, Ints a, Ints b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

using Int8Product = Dot4Product<Ints, dot4, kVectorRegisters, 127>;
using ShortProduct = Int8Product;

}  // namespace gpukm::avx512
