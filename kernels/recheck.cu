// Exact labels for the rows that a screen left in doubt. Direct estimates come first, because most
// GPUs are slow at float64; the reference distance decides among the centres that they leave.
#include "reference.cuh"
#include "worklist.cuh"

struct Nearest {
    double distance;
    int center;

    __device__ void offer(Nearest other) {
        if (other.distance < distance || (other.distance == distance && other.center < center)) {
            *this = other;
        }
    }
};

// Offers the `center` of each lane in `lanes`.
__device__ inline void offer_exactly(Nearest& nearest, u32 lanes, int center, const Rows& rows,
                                     const Row& row, const Centers& centers) {
    for (; lanes; lanes &= lanes - 1) {
        const int chosen = __shfl_sync(ALL_LANES, center, __ffs(lanes) - 1);
        nearest.offer({distance_to(rows, row, centers, chosen), chosen});
    }
}

// A warp's work, with a lane to each place of the shortlist.
__device__ inline int best_of_shortlist(const int* shortlist, const Rows& rows, const Row& row,
                                        const Centers& centers, Real tolerance) {
    const int center = lane() < SHORTLIST ? shortlist[lane()] : -1;
    u32 contenders = __ballot_sync(ALL_LANES, center >= 0);
    if constexpr (!SPARSE && sizeof(Real) == 4) {
        Real own = infinity();
        for (u32 lanes = contenders; lanes; lanes &= lanes - 1) {
            const int owner = __ffs(lanes) - 1;
            const i64 chosen = __shfl_sync(ALL_LANES, center, owner);
            const Real sum =
                warp_sum(estimate(row, centers.values + chosen * rows.width, lane(), WARP));
            if (lane() == owner) own = sum;
        }
        const Real limit = estimate_limit(warp_min(own), tolerance);
        contenders &= __ballot_sync(ALL_LANES, !(own > limit));
    }
    if (__popc(contenders) == 1) return __shfl_sync(ALL_LANES, center, __ffs(contenders) - 1);
    Nearest nearest = {infinity(), 0};
    offer_exactly(nearest, contenders, center, rows, row, centers);
    return nearest.center;
}

// A warp's part of a block's search through every centre, with a lane to each.
__device__ inline Nearest search(const Rows& rows, const Row& row, const Centers& centers,
                                 Real tolerance) {
    Nearest nearest = {infinity(), 0};
    Real limit = infinity();
    for (i64 first = threadIdx.x - lane(); first < centers.count; first += THREADS) {
        const i64 center = first + lane();
        bool contends = center < centers.count;
        if constexpr (!SPARSE) {
            const Real own =
                contends ? estimate(row, centers.values + center * rows.width, 0, 1) : limit;
            limit = min(limit, estimate_limit(warp_min(own), tolerance));
            contends = contends && !(own > limit);
        }
        offer_exactly(nearest, __ballot_sync(ALL_LANES, contends), center, rows, row, centers);
    }
    return nearest;
}

extern "C" __global__ void recheck(const i64* halted, Worklist work, Rows rows, Centers centers,
                                   Real tolerance) {
    __shared__ Nearest found[THREADS / WARP];
    if (*halted) return;
    for (i64 place = blockIdx.x; place < *work.unranked_count; place += gridDim.x) {
        const int index = work.doubtful[work.count - 1 - place];
        Nearest nearest = search(rows, row_of(rows, index), centers, tolerance);
        if (lane() == 0) found[threadIdx.x / WARP] = nearest;
        __syncthreads();  // the first thread reads every warp's find
        if (threadIdx.x == 0) {
            for (int warp = 1; warp < THREADS / WARP; ++warp) nearest.offer(found[warp]);
            work.labels[index] = nearest.center;
        }
        __syncthreads();  // before the next row overwrites them
    }
    for (i64 place = warp_index(); place < *work.shortlisted_count; place += warp_count()) {
        const i64 index = work.doubtful[place];
        const int* shortlist = work.shortlists + index * SHORTLIST;
        const int center =
            best_of_shortlist(shortlist, rows, row_of(rows, index), centers, tolerance);
        if (lane() == 0) work.labels[index] = center;
    }
}
