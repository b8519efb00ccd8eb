// Finds the exact label of each row that a screen could not decide.
//
// float64 is slow on most GPUs, so a dense row's candidates are first ranked by direct estimates in
// Real. That gives its margin, and nearly always its label. Otherwise the reference distance
// decides among those that the estimates leave.
//
// Parameter: THREADS.
#include "common/reference.cuh"
#include "common/shortlist.cuh"
#include "common/worklist.cuh"

__shared__ double warp_results[THREADS / WARP][3];  // room for a Nearest<double> each

// The two smallest of some distances, and the centre of the first. Ties go to the lowest centre.
template <class T>
struct Nearest {
    T first, second;
    int center;

    __device__ static Nearest of(T distance = infinity(), int center = 0) {
        return {distance, T(infinity()), center};
    }

    __device__ void merge(Nearest other) {
        const bool leads = other.first < first || (other.first == first && other.center < center);
        second = leads ? min(first, other.second) : min(second, other.first);
        if (leads) first = other.first, center = other.center;
    }

    // Merges those of all the lanes of WARPS warps, and gives each the result.
    template <int WARPS>
    __device__ void share() {
#pragma unroll
        for (int half = WARP / 2; half; half /= 2) {
            const auto other = [&](auto own) { return __shfl_xor_sync(ALL_LANES, own, half); };
            merge({other(first), other(second), other(center)});
        }
        if constexpr (WARPS > 1) {
            Nearest* found = (Nearest*)warp_results;
            if (lane() == 0) found[threadIdx.x / WARP] = *this;
            __syncthreads();  // every thread reads every warp's result
            *this = found[0];
            for (int warp = 1; warp < WARPS; ++warp) merge(found[warp]);
            __syncthreads();  // before the next row overwrites them
        }
    }
};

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

// Labels one row. Its candidates are dealt out to WARPS warps in turn, one per lane.
template <int WARPS>
__device__ inline void recheck_row(const Worklist& work, i64 index, const Rows& rows,
                                   const Centers& centers, Real tolerance) {
    const Row row = row_of(rows, index);
    const u64* shortlists = work.shortlists + index * QUAD;
    const int length = warp_sum<QUAD>(Shortlist{shortlists[lane() % QUAD]}.length(centers.count));
    const auto for_candidates = [&](auto visit) {
        for (int first = threadIdx.x / WARP % WARPS; first < length; first += WARPS * WARP) {
            const int center = listed_center(shortlists, first + lane() * WARPS, centers.count);
            Real own = infinity();
            if (!SPARSE && row.length >= WARP) {
                own = estimates(__ballot_sync(ALL_LANES, center >= 0), center, row, centers);
            } else if (!SPARSE && center >= 0) {  // each lane sums its own candidate
                own = estimate(row, centers.values + (i64)center * row.length, 0, 1);
            }
            visit(center, own);
        }
    };
    auto rough = Nearest<Real>::of();
    if constexpr (!SPARSE) {
        for_candidates([&](int center, Real own) { rough.merge(rough.of(own, max(center, 0))); });
        rough.template share<WARPS>();
    }
    const Real limit = estimate_limit(rough.first, tolerance);
    if (!(rough.second > limit)) {
        auto exact = Nearest<double>::of();
        for_candidates([&](int center, Real own) {
            u32 lanes = __ballot_sync(ALL_LANES, center >= 0 && !(own > limit));
            for (; lanes; lanes &= lanes - 1) {
                const int chosen = __shfl_sync(ALL_LANES, center, __ffs(lanes) - 1);
                exact.merge(exact.of(distance_to(rows, row, centers, chosen), chosen));
            }
        });
        exact.template share<WARPS>();
        rough.center = exact.center;
    }
    if (threadIdx.x % (WARPS * WARP)) return;
    const Real scale = *work.scale;
    const float listed = root_below(estimate_floor(rough.second, tolerance), scale);
    settle(work, index, rough.center, limit, min(listed, work.margins[index]), scale);
}

// First the crowded rows, one block per row; then the others, one warp per row.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    recheck(Worklist work, Window window, Rows rows, Centers centers, Real tolerance) {
    if (*work.halted) return;
    const Selection crowded(work.crowded, steps_down(work) ? 0 : work.counters[CROWDED], window);
    const Selection doubtful(work.doubtful, work.counters[DOUBTFUL], window);
    for (int place = blockIdx.x; place < crowded.count; place += gridDim.x)
        recheck_row<THREADS / WARP>(work, crowded[place], rows, centers, tolerance);
    for (i64 place = warp_index(); place < doubtful.count; place += warp_count())
        recheck_row<1>(work, doubtful[place], rows, centers, tolerance);
}
