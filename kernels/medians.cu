// Segmented radix selection. A block takes `strip` neighbouring columns (a power of two, at most a
// warp) of one run of member rows, and finds each median's key a digit at a time, from the top.
// Masses are integers, so the order of the atomics cannot matter.
#include "rows.cuh"

constexpr int DIGIT_BITS = 4, DIGITS = 1 << DIGIT_BITS, KEY_BITS = 8 * sizeof(Value);
constexpr u64 SIGN = 1ull << (KEY_BITS - 1), ALL_BITS = SIGN | (SIGN - 1);

// Keys order as the values do.
__device__ inline u64 ordered(u64 bits) { return bits ^ (bits & SIGN ? ALL_BITS : SIGN); }
__device__ inline u64 key_of(u8 value) { return value; }
__device__ inline u64 key_of(Half value) { return ordered(value.bits); }
__device__ inline u64 key_of(float value) { return ordered(__float_as_uint(value)); }
__device__ inline u64 key_of(double value) { return ordered(__double_as_longlong(value)); }

__device__ inline double value_of(u64 key) {
    const u64 bits = key ^ (key & SIGN ? SIGN : ALL_BITS);
    if (KEY_BITS == 8) return key;
    if (KEY_BITS == 16) return widen(Half{(unsigned short)bits});
    return KEY_BITS == 32 ? widen(__uint_as_float(bits)) : __longlong_as_double(bits);
}

extern "C" __global__ void __launch_bounds__(1024, 1)
    select_medians(Rows rows, const int* members, const int* offsets, const i64* masses, int strip,
                   Real* medians) {
    __shared__ u64 histogram[DIGITS][WARP];
    __shared__ u64 next_complement[WARP];
    const int strips = (rows.width + strip - 1) / strip, run = blockIdx.x / strips;
    const int slot = threadIdx.x % strip, column = blockIdx.x % strips * strip + slot;
    const int first = offsets[run] + threadIdx.x / strip, stride = blockDim.x / strip;
    const int end = column < rows.width ? offsets[run + 1] : 0;
    const auto key_at = [&](int place) {
        return key_of(row_of(rows, members[place]).values[column]);
    };
    if (threadIdx.x < WARP) next_complement[threadIdx.x] = 0;

    // The lower median is the least key with half the mass at or below it.
    u64 lower = 0, total = 0, below = 0, at = 0;
    for (int shift = KEY_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        for (int i = threadIdx.x; i < DIGITS * WARP; i += blockDim.x)
            histogram[i / WARP][i % WARP] = 0;
        __syncthreads();  // it is clear
        // Real columns repeat their values, so a streak of one digit makes one atomic.
        int streak_digit = 0;
        u64 streak = 0;
#pragma unroll 4
        for (int place = first; place < end; place += stride) {
            const u64 head = key_at(place) >> shift;
            if (head >> DIGIT_BITS != lower) continue;
            if (head % DIGITS != streak_digit && streak) {
                atomicAdd(&histogram[streak_digit][slot], streak);
                streak = 0;
            }
            streak_digit = head % DIGITS;
            streak += masses ? masses[place] : 1;
        }
        if (streak) atomicAdd(&histogram[streak_digit][slot], streak);
        __syncthreads();  // it is whole
        if (shift == KEY_BITS - DIGIT_BITS) {
            for (int digit = 0; digit < DIGITS; ++digit) total += histogram[digit][slot];
        }
        int digit = 0;
        while (at = histogram[digit][slot], 2 * (below + at) < total) below += at, ++digit;
        lower = lower << DIGIT_BITS | digit;
        __syncthreads();  // all have read it
    }

    // With exactly half, the upper median is the next key.
    const bool even = 2 * (below + at) == total;
    u64 complement = 0;
    for (int place = first; even && place < end; place += stride) {
        const u64 key = key_at(place);
        if (key > lower) complement = max(complement, ~key);
    }
    if (complement) atomicMax(&next_complement[slot], complement);
    __syncthreads();  // every thread's part is in
    if (threadIdx.x < strip && column < rows.width) {
        const double sum = add(value_of(lower), value_of(even ? ~next_complement[slot] : lower));
        // Adding zero leaves no sign on it.
        store(medians + (i64)run * rows.width + column, add(multiply(sum, 0.5), 0.0));
    }
}
