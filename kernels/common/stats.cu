// Reductions whose result does not depend on the order of the values: their range, and an exact
// sum.
//
// Parameters: Value and TOTAL_DIGITS.
#include "common/common.cuh"

// The bits of |value|. As integers they sort like the magnitudes, with NaN last.
__device__ inline u64 magnitude_bits(u8 value) { return value; }
__device__ inline u64 magnitude_bits(Half value) { return value.bits & 0x7fff; }
__device__ inline u64 magnitude_bits(float value) { return __float_as_uint(value) & 0x7fffffff; }
__device__ inline u64 magnitude_bits(double value) {
    return __double_as_longlong(value) & (~0ull >> 1);
}

// extent[0] = the bits of the largest magnitude, and extent[1] = 2^64 - the bits of the smallest
// non-zero one. Negating turns the minimum into a maximum that ignores zeros. Both must start as 0.
extern "C" __global__ void find_extent(const Value* __restrict__ values, i64 count, u64* extent) {
    u64 largest = 0, least_negated = 0;
#pragma unroll 8
    for (i64 index = thread_index(); index < count; index += thread_count()) {
        const u64 bits = magnitude_bits(values[index]);
        largest = max(largest, bits);
        least_negated = max(least_negated, 0 - bits);
    }
    largest = warp_max(largest);
    least_negated = warp_max(least_negated);
    if (lane() == 0) {
        atomicMax(extent, largest);
        atomicMax(extent + 1, least_negated);
    }
}

// One base-2^32 digit of the integer |value| * 2^1074.
__device__ inline u32 digit_of(double value, int digit) {
    const u64 bits = magnitude_bits(value);
    const int exponent = bits >> 52;
    const u64 significand = (bits & ((1ull << 52) - 1)) | (u64)(exponent > 0) << 52;
    const int shift = max(exponent, 1) - 1 - 32 * digit;
    if (shift >= 32 || shift <= -64) return 0;
    return shift >= 0 ? significand << shift : significand >> -shift;
}

// The exact sum of values * weights, each product rounded once and not negative, as base-2^32
// digits. The host propagates the carries. Each block takes a contiguous range of values, and each
// of its threads one digit.
extern "C" __global__ void add_exactly(const double* __restrict__ values,
                                       const double* __restrict__ weights, i64 count, u64* digits) {
    if (threadIdx.x >= TOTAL_DIGITS) return;
    const i64 run = (count + gridDim.x - 1) / gridDim.x;
    const i64 end = min(count, (blockIdx.x + 1) * run);
    u64 sum = 0;
#pragma unroll 8
    for (i64 index = blockIdx.x * run; index < end; ++index) {
        sum += digit_of(multiply(values[index], weights ? weights[index] : 1.0), threadIdx.x);
    }
    if (sum) atomicAdd(digits + threadIdx.x, sum);
}
