// What NEON and the portable path share: operations on the compiler's 16-byte vectors.
#pragma once

#include "common/base.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kVectorBytes = 16;
using Floats = VectorOf<float, kVectorBytes>;
using Doubles = VectorOf<double, kVectorBytes>;
using Ints = VectorOf<i32, kVectorBytes>;

template <class T>
GPUKM_INLINE VectorOf<T, kVectorBytes> load_first(const T* from, size_t count) {
    VectorOf<T, kVectorBytes> vector{};
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kVectorBytes / sizeof(T); lane++)
        if (lane < count) vector[lane] = from[lane];
    return vector;
}
GPUKM_INLINE Doubles load_doubles(const float* from, size_t count) {
    return Doubles{count > 0 ? from[0] : 0.0, count > 1 ? from[1] : 0.0};
}
// NEON's own minimum and maximum would not return `b` for a NaN in either argument.
template <class V>
GPUKM_INLINE V minimum(V a, V b) {
    return a < b ? a : b;
}
template <class V>
GPUKM_INLINE V maximum(V a, V b) {
    return a > b ? a : b;
}
GPUKM_INLINE u32 at_most(Doubles a, Doubles b) { return (a[0] <= b[0]) | (a[1] <= b[1]) << 1; }
GPUKM_INLINE float sum_lanes(Floats a) { return (a[0] + a[2]) + (a[1] + a[3]); }
GPUKM_INLINE double sum_lanes(Doubles a) { return a[0] + a[1]; }

}  // namespace gpukm::GPUKM_ISA
