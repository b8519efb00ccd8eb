// Hamerly's test, which skips the rows whose label cannot have changed. Each row keeps one number,
// its *margin*: Hamerly's lower bound minus his upper bound.
//
// Parameters: Real and THREADS.
#include "common/worklist.cuh"

// Hamerly's test and the 8-bit screen are optional. After an assignment in which one cost more than
// it saved, it is switched off for this many assignments.
constexpr int BOUNDS_REST = 3, COARSE_REST = 7;
// Hamerly's test pays if at most this fraction of the rows fail it.
constexpr double MOST_ACTIVE = 0.85;
// The 8-bit screen takes half the time of the float16 screen. It pays if the work that it leaves
// over takes at most this fraction of that time.
constexpr double MOST_COARSE_LOAD = 0.4;

// Decides from the last assignment's counters which optional steps run in this one, and empties the
// lists of rows.
__device__ inline void open_assignment(const Worklist& work) {
    int* counters = work.counters;
    const int bounds_rest = counters[BOUNDS_RESTING], coarse_rest = counters[COARSE_RESTING];
    const double fine_load = (double)(bounds_rest ? work.count : counters[ACTIVE]) * work.fine_cost;
    const bool bounds_paid = counters[ACTIVE] <= MOST_ACTIVE * work.count;
    const bool coarse_paid = work.loads[COARSE_LOAD] <= MOST_COARSE_LOAD * fine_load;
    counters[BOUNDS_RESTING] = bounds_rest ? bounds_rest - 1 : bounds_paid ? 0 : BOUNDS_REST;
    counters[COARSE_RESTING] = coarse_rest ? coarse_rest - 1 : coarse_paid ? 0 : COARSE_REST;
    counters[ACTIVE] = counters[DEFERRED] = counters[DOUBTFUL] = counters[CROWDED] = 0;
    work.loads[COARSE_LOAD] = work.loads[CROWDED_LOAD] = 0;
}

// The first kernel of an assignment. drifts[centre] = scale * the distance that the centre has
// moved since `previous`, rounded up. One warp per centre.
extern "C" __global__ void track_centers(Worklist work, const Real* __restrict__ centers, int width,
                                         Real* __restrict__ previous, float* drifts) {
    if (*work.halted) return;
    if (thread_index() == 0) open_assignment(work);
    for (i64 center = warp_index(); center < work.centers; center += warp_count()) {
        double sum = 0;
#pragma unroll 8
        for (i64 at = center * width + lane(); at < (center + 1) * width; at += WARP) {
            const Real value = centers[at];
            sum += square((widen(value) - widen(previous[at])) * *work.scale);
            previous[at] = value;
        }
        sum = warp_sum(sum);
        if (lane() == 0) drifts[center] = sqrt(sum) * (1 + 2 * OUTWARD) + 0x1p-100;
    }
}

// Subtracts from each row's margin its own centre's drift and the largest drift. Rows left with a
// margin of at most `reserve`, unscaled, go into work.active, to be screened. `reserve` is 0 except
// in FEKM.
extern "C" __global__ void test_bounds(Worklist work, const float* drifts, double reserve) {
    constexpr int BATCH = 4 * THREADS;  // rows tested per atomicAdd on the global counter
    __shared__ int spent[BATCH];
    __shared__ int spent_count, first_place;
    __shared__ float warp_drifts[THREADS / WARP];
    if (*work.halted || work.counters[BOUNDS_RESTING]) return;

    const float least = reserve * *work.scale;
    float farthest = 0;
    for (int center = threadIdx.x; center < work.centers; center += THREADS) {
        farthest = max(farthest, drifts[center]);
    }
    farthest = warp_max(farthest);
    if (lane() == 0) warp_drifts[threadIdx.x / WARP] = farthest;
    if (threadIdx.x == 0) spent_count = 0;
    __syncthreads();  // every warp reads every warp's maximum
    for (int warp = 0; warp < THREADS / WARP; ++warp) farthest = max(farthest, warp_drifts[warp]);

    for (i64 first = (i64)blockIdx.x * BATCH; first < work.count; first += (i64)gridDim.x * BATCH) {
#pragma unroll
        for (int offset = 0; offset < BATCH; offset += THREADS) {
            const i64 row = first + offset + threadIdx.x;
            if (row >= work.count) continue;
            const float margin = work.margins[row] - (drifts[work.labels[row]] + farthest);
            work.margins[row] = margin * (1 - OUTWARD);
            if (!(margin > least)) spent[atomicAdd(&spent_count, 1)] = row;
        }
        __syncthreads();  // `spent` is complete
        const int count = spent_count;
        if (threadIdx.x == 0) first_place = atomicAdd(work.counters + ACTIVE, count);
        __syncthreads();  // `first_place` is set, and every thread has read `spent_count`
        if (threadIdx.x == 0) spent_count = 0;
        for (int i = threadIdx.x; i < count; i += THREADS) work.active[first_place + i] = spent[i];
        __syncthreads();  // before the next batch overwrites `spent`
    }
}
