// Thread indices, warp reductions and type conversions.
//
// Every block consists of whole warps, and all 32 lanes must call a warp_* reduction together.
#include "common/ptx.cuh"

constexpr int WARP = 32;
constexpr u32 ALL_LANES = ~0u;
constexpr double ZERO_ROW = 1e-290;  // a vector with a smaller squared norm cannot be normalised

__device__ inline int lane() { return threadIdx.x % WARP; }
__device__ inline i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_count() { return (i64)gridDim.x * blockDim.x; }
__device__ inline i64 warp_index() { return thread_index() / WARP; }
__device__ inline i64 warp_count() { return thread_count() / WARP; }

__device__ inline double infinity() { return __longlong_as_double(0x7ffLL << 52); }

__device__ inline double power_of_two(int exponent) {
    return __longlong_as_double((exponent + 1023LL) << 52);
}

// Correctly rounded operations. Unlike + and *, they are never contracted into an FMA, so they give
// the same bits as NumPy.
__device__ inline double add(double a, double b) { return __dadd_rn(a, b); }
__device__ inline double multiply(double a, double b) { return __dmul_rn(a, b); }
__device__ inline double square(double a) { return __dmul_rn(a, a); }

// Sums over each LANES adjacent lanes, and returns the sum to all of them. The order is the
// reference distance's: lane i + 16 is added to lane i, then lane i + 8, and so on.
template <int LANES = WARP, class T>
__device__ inline T warp_sum(T value) {
#pragma unroll
    for (int half = LANES / 2; half; half /= 2) value += __shfl_xor_sync(ALL_LANES, value, half);
    return value;
}

// The minimum over each LANES adjacent lanes, returned to all of them.
template <int LANES = WARP, class T>
__device__ inline T warp_min(T value) {
#pragma unroll
    for (int half = LANES / 2; half; half /= 2) {
        value = min(value, __shfl_xor_sync(ALL_LANES, value, half));
    }
    return value;
}

template <class T>
__device__ inline T warp_max(T value) {
#pragma unroll
    for (int half = WARP / 2; half; half /= 2) {
        value = max(value, __shfl_xor_sync(ALL_LANES, value, half));
    }
    return value;
}

// Converts a value of X to Real, the centres' type: double for double, and otherwise float.
__device__ inline float as_real(u8 value) { return value; }
__device__ inline float as_real(Half value) { return half_to_float(value); }
__device__ inline float as_real(float value) { return value; }
__device__ inline double as_real(double value) { return value; }

// Converts to float64 exactly, subnormals included.
__device__ inline double widen(double value) { return value; }

template <class T>
__device__ inline double widen(T value) {
    return float_to_double(as_real(value));
}

// Rounds a float64 to the target's type, without flushing subnormals.
__device__ inline void store(double* target, double value) { *target = value; }
__device__ inline void store(float* target, double value) { *target = double_to_float(value); }

// An *estimate* is a distance summed in T and in any order, so it has a small relative error.
// `tolerance` is a little above 1, and covers that.
template <class T>
constexpr T ESTIMATE_UNDERFLOW = T(sizeof(T) == 4 ? 0x1p-100 : 0x1p-1000);

// A pair whose estimate is above this limit is certainly farther than `distance`, which may itself
// be an estimate. On overflow the limit is infinite, which is safe.
template <class Distance, class T>
__device__ inline T estimate_limit(Distance distance, T tolerance) {
    return (T(distance) + ESTIMATE_UNDERFLOW<T>)*tolerance;
}

// A lower bound on the distance that has this estimate.
template <class T>
__device__ inline T estimate_floor(T estimate, T tolerance) {
    return min(estimate, T(sizeof(T) == 4 ? 0x1p120 : 0x1p1000)) / tolerance -
           ESTIMATE_UNDERFLOW<T>;
}
