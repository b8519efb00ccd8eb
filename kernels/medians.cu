// The weighted median of each column of each cluster, by radix selection.
//
// Cluster i has the rows members[offsets[i]] to members[offsets[i + 1] - 1]. A block takes one
// cluster and `strip` adjacent columns (a power of two, at most 32). Values are mapped to integer
// keys, and the median's key is found four bits at a time from the top, by a histogram of weights.
// Weights are multi-limb integers, so the histogram is exact in any order of the atomics.
#include "common/rows.cuh"

constexpr int DIGIT_BITS = 4, DIGITS = 1 << DIGIT_BITS, KEY_BITS = 8 * sizeof(Value);
constexpr u64 SIGN = 1ull << (KEY_BITS - 1), ALL_BITS = SIGN | (SIGN - 1);

// Maps a float's bits to an unsigned key that sorts like the float.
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

constexpr int LIMB_BITS = 32;

struct Weights {
    const u32* limbs;  // [limb, member], least significant first; null if all weights are 1
    int count;
    int members;
};

extern "C" __global__ void __launch_bounds__(1024, 1)
    select_medians(Rows rows, const int* members, const int* offsets, Weights weights, int strip,
                   Real* medians) {
    // [next digit, column]: the weight of the keys that start with the digits found so far. Smaller
    // keys are counted in bin 0, and larger keys in the extra last bin.
    __shared__ u64 histogram[DIGITS + 1][WARP];
    // [digit, column]: (weight up to and including that digit) - (weight above it). Only the latest
    // limb is kept, with the carry from the earlier ones; the last limb gives the sign.
    __shared__ i64 balance[DIGITS][WARP];
    // [column]: the median's next digit, and whether the balance at that digit is exactly zero.
    __shared__ int chosen[WARP], level[WARP];
    __shared__ u64 next_complement[WARP];
    const int strips = (rows.width + strip - 1) / strip, run = blockIdx.x / strips;
    const int slot = threadIdx.x % strip, column = blockIdx.x % strips * strip + slot;
    const int first = offsets[run] + threadIdx.x / strip, stride = blockDim.x / strip;
    const int end = column < rows.width ? offsets[run + 1] : 0;
    const auto key_at = [&](int place) {
        return key_of(row_of(rows, members[place]).values[column]);
    };
    if (threadIdx.x < strip) {
        next_complement[slot] = 0;
        for (int bin = 0; bin <= DIGITS; ++bin) histogram[bin][slot] = 0;
    }
    __syncthreads();  // the histogram is zeroed

    // The lower median is the smallest key with at least half the weight at or below it.
    u64 lower = 0;
    for (int shift = KEY_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        u32 uneven = 0;  // bit i is set if the balance at digit i is not zero
        for (int limb = 0; limb < weights.count; ++limb) {
            // Real data repeats values, so consecutive keys with one digit share one atomicAdd.
            int streak_digit = 0;
            u64 streak = 0, below = 0, above = 0;
#pragma unroll 4
            for (int place = first; place < end; place += stride) {
                const u64 head = key_at(place) >> shift;
                const u32 weight =
                    weights.limbs ? weights.limbs[(i64)limb * weights.members + place] : 1;
                below += head >> DIGIT_BITS < lower ? weight : 0;
                above += head >> DIGIT_BITS > lower ? weight : 0;
                if (head >> DIGIT_BITS != lower) continue;
                if (head % DIGITS != streak_digit && streak) {
                    atomicAdd(&histogram[streak_digit][slot], streak);
                    streak = 0;
                }
                streak_digit = head % DIGITS;
                streak += weight;
            }
            if (streak) atomicAdd(&histogram[streak_digit][slot], streak);
            if (below) atomicAdd(&histogram[0][slot], below);
            if (above) atomicAdd(&histogram[DIGITS][slot], above);
            __syncthreads();  // the histogram is complete
            if (threadIdx.x < strip) {
                i64 difference = 0;
                for (int bin = 0; bin <= DIGITS; ++bin) difference -= histogram[bin][slot];
                int short_of_half = 0;
#pragma unroll 1
                for (int digit = 0; digit < DIGITS; ++digit) {
                    difference += 2 * histogram[digit][slot];
                    histogram[digit][slot] = 0;
                    const i64 sum = difference + (limb ? balance[digit][slot] >> LIMB_BITS : 0);
                    balance[digit][slot] = sum;
                    short_of_half += sum < 0;
                    if (limb + 1 < weights.count ? (u32)sum : sum) uneven |= 1u << digit;
                }
                histogram[DIGITS][slot] = 0;
                chosen[slot] = short_of_half;
                level[slot] = !(uneven >> short_of_half & 1);
            }
            __syncthreads();  // the histogram is zeroed again, and `chosen` is set
        }
        lower = lower << DIGIT_BITS | chosen[slot];
    }

    // If exactly half the weight is at or below the lower median, the upper median is the next
    // larger key. It is found as the maximum of the complemented keys.
    const bool even = level[slot];
    u64 complement = 0;
    for (int place = first; even && place < end; place += stride) {
        const u64 key = key_at(place);
        if (key > lower) complement = max(complement, ~key);
    }
    if (complement) atomicMax(&next_complement[slot], complement);
    __syncthreads();  // every thread has contributed
    if (threadIdx.x < strip && column < rows.width) {
        const double sum = add(value_of(lower), value_of(even ? ~next_complement[slot] : lower));
        // Adding 0.0 turns -0.0 into 0.0.
        store(medians + (i64)run * rows.width + column, add(multiply(sum, 0.5), 0.0));
    }
}
