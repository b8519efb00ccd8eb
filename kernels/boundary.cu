// Margins that let a row keep its label unscreened. The variant defines Real and THREADS.
#include "worklist.cuh"

constexpr int REST = 3;  // iterations without pruning, after one in which it skipped too little

// Opens an assignment. A warp to a centre measures, upwards, how far it has moved since the last.
extern "C" __global__ void track_centers(const i64* halted, Worklist work, int most_active,
                                         const Real* centers, int count, int width, double scale,
                                         Real* previous, float* drifts) {
    if (*halted) return;
    if (thread_index() == 0) {
        const int resting = *work.resting;
        *work.resting = resting ? resting - 1 : *work.active_count > most_active ? REST : 0;
        *work.active_count = *work.shortlisted_count = *work.unranked_count = 0;
    }
    for (i64 center = warp_index(); center < count; center += warp_count()) {
        double sum = 0;
#pragma unroll 4
        for (i64 at = center * width + lane(); at < (center + 1) * width; at += WARP) {
            const Real value = centers[at];
            sum += square((widen(value) - widen(previous[at])) * scale);
            previous[at] = value;
        }
        sum = warp_sum(sum);
        if (lane() == 0) drifts[center] = sqrt(sum) * (1 + 2 * OUTWARD) + 0x1p-100;
    }
}

// Takes the drifts off the margins, and lists the rows that have no more than `reserve` left.
extern "C" __global__ void boundary_mask(const i64* halted, Worklist work, const float* drifts,
                                         int centers, float reserve) {
    constexpr int BATCH = 4 * THREADS;  // rows for each atomic on the common count
    __shared__ int spent[BATCH];
    __shared__ int spent_count, first_place;
    __shared__ float warp_drifts[THREADS / WARP];
    if (*halted || *work.resting) return;

    float farthest = 0;
    for (int center = threadIdx.x; center < centers; center += THREADS) {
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
        if (threadIdx.x == 0) first_place = atomicAdd(work.active_count, count);
        __syncthreads();  // its place is known, and its count read
        if (threadIdx.x == 0) spent_count = 0;
        for (int i = threadIdx.x; i < count; i += THREADS) work.active[first_place + i] = spent[i];
        __syncthreads();  // before the next batch overwrites it
    }
}
