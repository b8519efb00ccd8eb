// Computes the new centres from the fixed-point sums, and tests for convergence on the device.
//
// Parameters: Real, LIMBS (as in sums.cu), THREADS, and SPHERICAL: scale the centres to unit
// length.
#include "common/common.cuh"

struct Progress {
    i64* halted;   // finished or waiting; the loop's kernels then return at once
    i64* waiting;  // a cluster is empty, and the host must call `refill`
    i64* converged;
    i64* iteration;
    double* history;  // a ring buffer: each iteration's total squared shift
    int history_length;
};

// A double-double number, high + low.
struct Pair {
    double high, low;
};

// digit + lower / 2^32. The digit is either zero or the larger term, so the rounding error of the
// addition is recovered exactly (Fast2Sum).
__device__ inline Pair add_above(i64 digit, Pair lower) {
    const double below = lower.high * 0x1p-32, total = add(digit, below);
    return {total, add(lower.low * 0x1p-32, add(below, -add(total, -digit)))};
}

// The sum of limbs[i] / 2^(32 i). Carries are propagated first, so that limbs of opposite signs do
// not cancel in floating point.
__device__ inline Pair value_of(const i64* limbs, i64 limb_stride) {
    Pair value = {0, 0};
    i64 carry = 0;
#pragma unroll
    for (int limb = LIMBS - 1; limb >= 0; --limb) {
        const i64 digit = limbs[limb * limb_stride] + carry;
        carry = (digit + (1LL << 31)) >> 32;
        value = add_above(digit - carry * (1LL << 32), value);
    }
    value = add_above(carry, value);
    return {value.high * 0x1p32, value.low * 0x1p32};
}

__device__ inline double mean_of(Pair sum, Pair weight) {
    const double mean = sum.high / weight.high;
    if (sizeof(Real) == 4) return mean;
    // For float64 centres, a plain division of the high parts is not accurate enough, so one Newton
    // step corrects it.
    const double product = multiply(mean, weight.high), error = fma(mean, weight.high, -product);
    const double high = add(add(sum.high, -product), -error);
    return add(mean, add(high, add(sum.low, -multiply(mean, weight.low))) / weight.high);
}

// Sums term(column) over the columns, in the order of the reference distance. Called by the whole
// block, and returns the sum to every thread.
template <class Term>
__device__ inline double ordered_sum(double* terms, int width, Term term) {
    double sum = 0;
    for (int first = 0; first < width; first += blockDim.x) {
        const int column = first + threadIdx.x;
        terms[threadIdx.x] = column < width ? term(column) : 0.0;
        __syncthreads();  // each warp reads every term
        for (int i = lane(); i < blockDim.x; i += WARP) sum = add(sum, terms[i]);
        __syncthreads();  // before the next columns overwrite them
    }
    return warp_sum(sum);
}

// Sets each centre to its cluster's mean, and shifts[centre] to the squared distance that it moved.
// One block per centre.
extern "C" __global__ void move_to_means(Progress progress, const i64* limbs, double unit,
                                         int width, Real* centers, double* shifts) {
    __shared__ double terms[THREADS];
    if (*progress.halted) return;
    const i64 limb_stride = (i64)gridDim.x * (width + 1);
    const i64* sums = limbs + (i64)blockIdx.x * (width + 1);
    Real* center = centers + (i64)blockIdx.x * width;
    const Pair weight = value_of(sums + width, limb_stride);
    const auto mean = [&](int column) {
        Real rounded;
        store(&rounded, multiply(mean_of(value_of(sums + column, limb_stride), weight), unit));
        return widen(rounded);
    };
    const bool empty = weight.high == 0;
    double norm = 1, shift = 0;
    if (SPHERICAL && !empty)
        norm = ordered_sum(terms, width, [&](int i) { return square(mean(i)); });
    // If SPHERICAL, a mean of zero cannot be normalised, and the centre stays where it is.
    if (!empty && norm >= ZERO_ROW) {
        shift = ordered_sum(terms, width, [&](int column) {
            const double old = widen(center[column]);
            store(center + column, SPHERICAL ? mean(column) / sqrt(norm) : mean(column));
            return square(old - widen(center[column]));
        });
    }
    if (threadIdx.x == 0) {
        shifts[blockIdx.x] = shift;
        if (empty) *progress.waiting = 1;
    }
}

// Moves the centre of each empty cluster to its row of `targets`, and lets the loop resume. One
// warp per empty cluster.
extern "C" __global__ void refill(Progress progress, const int* clusters, const Real* targets,
                                  int count, int width, Real* centers, double* shifts) {
    if (thread_index() == 0) *progress.halted = *progress.waiting = 0;
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        Real* center = centers + (i64)clusters[index] * width;
        double shift = 0;
        for (int column = lane(); column < width; column += WARP) {
            const Real target = targets[index * width + column];
            shift = add(shift, square(widen(center[column]) - widen(target)));
            center[column] = target;
        }
        shift = warp_sum(shift);
        if (lane() == 0) shifts[clusters[index]] = shift;
    }
}

// Ends an iteration: sums the shifts and sets `halted` if the fit has converged, has reached
// max_iter or has an empty cluster. Launched as a single warp.
extern "C" __global__ void conclude(Progress progress, const double* shifts, int count,
                                    double tolerance, i64 max_iter) {
    double shift = 0;
#pragma unroll 8
    for (int center = lane(); center < count; center += WARP) shift = add(shift, shifts[center]);
    shift = warp_sum(shift);
    if (lane() != 0 || *progress.halted) return;
    if (*progress.waiting) {
        *progress.halted = 1;
        return;
    }
    const i64 iteration = (*progress.iteration)++;
    progress.history[iteration % progress.history_length] = shift;
    *progress.converged = shift <= tolerance;
    *progress.halted = shift <= tolerance || iteration + 1 >= max_iter;
}
