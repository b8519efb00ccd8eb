// Finds the exact label of each row that a screen could not decide.
//
// float64 is slow on most GPUs, so the candidates are first narrowed by direct estimates in Real.
// The reference distance decides among those that remain.
//
// Parameters: THREADS and SHORTLISTED. If that is false, every centre is a candidate.
#include "common/reference.cuh"
#include "common/shortlist.cuh"
#include "common/worklist.cuh"

struct Nearest {
    double distance;
    int center;

    __device__ void offer(Nearest other) {
        if (other.distance < distance || (other.distance == distance && other.center < center)) {
            *this = other;
        }
    }
};

// For each lane in the mask `lanes`, computes the reference distance to that lane's `center` and
// updates `nearest`. Called by a whole warp.
__device__ inline void offer_exactly(Nearest& nearest, u32 lanes, int center, const Rows& rows,
                                     const Row& row, const Centers& centers) {
    for (; lanes; lanes &= lanes - 1) {
        const int chosen = __shfl_sync(ALL_LANES, center, __ffs(lanes) - 1);
        nearest.offer({distance_to(rows, row, centers, chosen), chosen});
    }
}

// Returns to each lane in the mask `lanes` the estimated distance to its `center`, and to the other
// lanes infinity. The whole warp computes two estimates per pass over the row, because most
// shortlists have two centres.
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

// The centre at index `place` in the concatenation of a row's four Shortlists, or -1 if none.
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

// The nearest of this warp's candidates. A row's candidates are dealt out to WARPS warps in turn,
// one per lane. If WARPS is 1 and only one candidate survives the estimates, it is returned with a
// distance of 0, since nothing needs the real one.
template <int WARPS>
__device__ inline Nearest search(const Worklist& work, i64 index, const Rows& rows,
                                 const Centers& centers, Real tolerance) {
    const Row row = row_of(rows, index);
    const u64* shortlists = work.shortlists + index * QUAD;
    int length = centers.count;
    if (SHORTLISTED) length = warp_sum<QUAD>(Shortlist{shortlists[lane() % QUAD]}.length(length));
    Nearest nearest = {infinity(), 0};
    Real limit = infinity();
    for (i64 first = threadIdx.x / WARP % WARPS; first < length; first += WARPS * WARP) {
        const int place = min(first + lane() * WARPS, (i64)length);
        const int center = SHORTLISTED      ? listed_center(shortlists, place, centers.count)
                           : place < length ? place
                                            : -1;
        u32 contenders = __ballot_sync(ALL_LANES, center >= 0);
        if constexpr (!SPARSE && (sizeof(Real) == 4 || !SHORTLISTED)) {
            Real own = infinity();
            if (row.length >= WARP) {
                own = estimates(contenders, center, row, centers);
            } else if (center >= 0) {  // under 32 columns: each lane sums its own candidate
                own = estimate(row, centers.values + (i64)center * row.length, 0, 1);
            }
            limit = min(limit, estimate_limit(warp_min(own), tolerance));
            contenders &= __ballot_sync(ALL_LANES, !(own > limit));
        }
        if (WARPS == 1 && __popc(contenders) == 1) {
            return {0, __shfl_sync(ALL_LANES, center, __ffs(contenders) - 1)};
        }
        offer_exactly(nearest, contenders, center, rows, row, centers);
    }
    return nearest;
}

// First the rows with many candidates, one block per row; then the others, one warp per row.
extern "C" __global__ void recheck(const i64* halted, Worklist work, Rows rows, Centers centers,
                                   Real tolerance) {
    static_assert(MOST_FOR_A_WARP <= WARP, "a lone warp sees all its candidates at once");
    __shared__ Nearest found[THREADS / WARP];
    if (*halted) return;
    for (i64 place = blockIdx.x; place < work.counters[FOR_BLOCKS]; place += gridDim.x) {
        const int index = work.doubtful[work.count - 1 - place];
        Nearest nearest = search<THREADS / WARP>(work, index, rows, centers, tolerance);
        if (lane() == 0) found[threadIdx.x / WARP] = nearest;
        __syncthreads();  // thread 0 reads every warp's result
        if (threadIdx.x == 0) {
            for (int warp = 1; warp < THREADS / WARP; ++warp) nearest.offer(found[warp]);
            work.labels[index] = nearest.center;
        }
        __syncthreads();  // before the next row overwrites them
    }
    for (i64 place = warp_index(); place < work.counters[FOR_WARPS]; place += warp_count()) {
        const int index = work.doubtful[place];
        const int center = search<1>(work, index, rows, centers, tolerance).center;
        if (lane() == 0) work.labels[index] = center;
    }
}
