// Reductions across a 256-bit vector, for AVX2 and for the halves of an AVX-512 vector.
#pragma once

#include <immintrin.h>

#include "common/base.h"

namespace gpukm::GPUKM_ISA {

GPUKM_INLINE float least(__m256 a) {
    __m128 half = _mm_min_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    half = _mm_min_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_min_ss(half, _mm_movehdup_ps(half)));
}
GPUKM_INLINE float sum_lanes(__m256 a) {
    __m128 half = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}
GPUKM_INLINE double sum_lanes(__m256d a) {
    const __m128d half = _mm256_castpd256_pd128(a) + _mm256_extractf128_pd(a, 1);
    return half[0] + half[1];
}

}  // namespace gpukm::GPUKM_ISA
