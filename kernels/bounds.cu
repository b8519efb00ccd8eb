// Hamerly's bounds, as one margin a row: its lower bound less its upper. The variant defines Real
// and THREADS.
#include "common/worklist.cuh"

// A step that did not pay for itself rests for so many assignments.
constexpr int BOUNDS_REST = 3, COARSE_REST = 7;
constexpr double MOST_ACTIVE = 0.85;      // of the rows
constexpr double MOST_COARSE_LOAD = 0.4;  // of the float16 screen's cost, of which 8 bits save half

// Decides from the last assignment which steps this one takes, and empties the lists.
__device__ inline void open_assignment(const Worklist& work) {
    int* counters = work.counters;
    const int bounds_rest = counters[BOUNDS_RESTING], coarse_rest = counters[COARSE_RESTING];
    const double fine_load = (double)Selection(work).count * work.fine_cost;
    const bool bounds_paid = counters[ACTIVE] <= MOST_ACTIVE * work.count;
    const bool coarse_paid = *work.coarse_load <= MOST_COARSE_LOAD * fine_load;
    counters[BOUNDS_RESTING] = bounds_rest ? bounds_rest - 1 : bounds_paid ? 0 : BOUNDS_REST;
    counters[COARSE_RESTING] = coarse_rest ? coarse_rest - 1 : coarse_paid ? 0 : COARSE_REST;
    counters[ACTIVE] = counters[DEFERRED] = counters[FOR_WARPS] = counters[FOR_BLOCKS] = 0;
    *work.coarse_load = 0;
}

// Opens an assignment. A warp to a centre measures, upwards, how far it has moved since the last.
extern "C" __global__ void track_centers(const i64* halted, Worklist work,
                                         const Real* __restrict__ centers, int width, double scale,
                                         Real* __restrict__ previous, float* drifts) {
    if (*halted) return;
    if (thread_index() == 0) open_assignment(work);
    for (i64 center = warp_index(); center < work.centers; center += warp_count()) {
        double sum = 0;
#pragma unroll 8
        for (i64 at = center * width + lane(); at < (center + 1) * width; at += WARP) {
            const Real value = centers[at];
            sum += square((widen(value) - widen(previous[at])) * scale);
            previous[at] = value;
        }
        sum = warp_sum(sum);
        if (lane() == 0) drifts[center] = sqrt(sum) * (1 + 2 * OUTWARD) + 0x1p-100;
    }
}

// Hamerly's test. Takes the drifts off the margins, and lists the rows with at most `reserve` left.
extern "C" __global__ void test_bounds(const i64* halted, Worklist work, const float* drifts,
                                       float reserve) {
    constexpr int BATCH = 4 * THREADS;  // rows for each atomic on the common count
    __shared__ int spent[BATCH];
    __shared__ int spent_count, first_place;
    __shared__ float warp_drifts[THREADS / WARP];
    if (*halted || work.counters[BOUNDS_RESTING]) return;

    float farthest = 0;
    for (int center = threadIdx.x; center < work.centers; center += THREADS) {
        farthest = max(farthest, drifts[center]);
    }
    farthest = warp_max(farthest);
    if (lane() == 0) warp_drifts[threadIdx.x / WARP] = farthest;
    if (threadIdx.x == 0) spent_count = 0;
    __syncthreads();  // every warp needs every other's drift
    for (int warp = 0; warp < THREADS / WARP; ++warp) farthest = max(farthest, warp_drifts[warp]);

    for (i64 first = (i64)blockIdx.x * BATCH; first < work.count; first += (i64)gridDim.x * BATCH) {
#pragma unroll
        for (int offset = 0; offset < BATCH; offset += THREADS) {
            const i64 row = first + offset + threadIdx.x;
            if (row >= work.count) continue;
            const float margin = work.margins[row] - (drifts[work.labels[row]] + farthest);
            work.margins[row] = margin * (1 - OUTWARD);
            if (!(margin > reserve)) spent[atomicAdd(&spent_count, 1)] = row;
        }
        __syncthreads();  // the list is whole
        const int count = spent_count;
        if (threadIdx.x == 0) first_place = atomicAdd(work.counters + ACTIVE, count);
        __syncthreads();  // its place is known, and its count read
        if (threadIdx.x == 0) spent_count = 0;
        for (int i = threadIdx.x; i < count; i += THREADS) work.active[first_place + i] = spent[i];
        __syncthreads();  // before the next batch overwrites it
    }
}
