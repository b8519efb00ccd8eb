// Exact labels for the rows that a screen left in doubt. Direct estimates come first, because most
// GPUs are slow at float64; the reference distance decides among the centres that they leave.
#include "reference.cuh"
#include "shortlist.cuh"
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

// A warp's work: each lane in `lanes` gets the estimate for its `center`, and the others infinity.
// It reads two centres at a time, beside the row, as most shortlists have two.
__device__ inline Real estimates(u32 lanes, int center, const Row& row, const Centers& centers) {
    Real own = infinity();
    while (lanes) {
        const int one = __ffs(lanes) - 1;
        lanes &= lanes - 1;
        const int other = lanes ? __ffs(lanes) - 1 : one;
        lanes &= lanes - 1;
        const Real* first = centers.values + (i64)__shfl_sync(ALL_LANES, center, one) * row.length;
        const Real* second =
            centers.values + (i64)__shfl_sync(ALL_LANES, center, other) * row.length;
        Real to_first = 0, to_second = 0;
#pragma unroll 8
        for (int column = lane(); column < row.length; column += WARP) {
            const Real value = as_real(row.values[column]);
            to_first += estimate_term(value - first[column]);
            to_second += estimate_term(value - second[column]);
        }
        to_first = warp_sum(to_first);
        to_second = warp_sum(to_second);
        own = lane() == one ? to_first : lane() == other ? to_second : own;
    }
    return own;
}

// The centre at a place of the four lanes' shortlists, laid end to end; -1 for none.
__device__ inline int listed_center(const u64* shortlists, int place, int centers) {
    Shortlist list = {};
    int member = 0, within = -1;
#pragma unroll
    for (int i = 0; i < QUAD; ++i) {
        const Shortlist part = {shortlists[i]};
        if (place >= 0 && place < part.length(centers)) list = part, member = i, within = place;
        place -= part.length(centers);
    }
    const int center = within < 0 ? -1 : list.center(within, member);
    return center < centers ? center : -1;
}

// A warp's work, with a lane to each of 32 places of the shortlist at a time.
__device__ inline int best_of_shortlist(const u64* shortlists, const Rows& rows, const Row& row,
                                        const Centers& centers, Real tolerance) {
    const int length = warp_sum<QUAD>(Shortlist{shortlists[lane() % QUAD]}.length(centers.count));
    Nearest nearest = {infinity(), 0};
    Real limit = infinity();
    for (int first = 0; first < length; first += WARP) {
        const int center = listed_center(shortlists, first + lane(), centers.count);
        u32 contenders = __ballot_sync(ALL_LANES, center >= 0);
        if constexpr (!SPARSE && sizeof(Real) == 4) {
            const Real own = estimates(contenders, center, row, centers);
            limit = min(limit, estimate_limit(warp_min(own), tolerance));
            contenders &= __ballot_sync(ALL_LANES, !(own > limit));
        }
        if (length <= WARP && __popc(contenders) == 1) {
            return __shfl_sync(ALL_LANES, center, __ffs(contenders) - 1);
        }
        offer_exactly(nearest, contenders, center, rows, row, centers);
    }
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
    for (i64 place = blockIdx.x; place < work.counters[UNRANKED]; place += gridDim.x) {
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
    for (i64 place = warp_index(); place < work.counters[SHORTLISTED]; place += warp_count()) {
        const i64 index = work.doubtful[place];
        const u64* shortlist = work.shortlists + index * QUAD;
        const int center =
            best_of_shortlist(shortlist, rows, row_of(rows, index), centers, tolerance);
        if (lane() == 0) work.labels[index] = center;
    }
}
