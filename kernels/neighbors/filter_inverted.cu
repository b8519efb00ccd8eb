// A filter (step 2 of candidates.cuh) for CSR rows, which uses an inverted index of the target
// block. A pair then costs only the columns that both rows store:
//
//   distance = norm(query) + norm(target) - overlap,
//
// where the overlap is a sum over those columns (2 q t for squared distances). The subtraction can
// cancel. If this filter then lets too many pairs through, the host switches to filter_merged.cu.
//
// The targets are split into *runs* of RUN rows, whose overlaps fit in shared memory. A *posting*
// is one stored value of a target, with a key that sorts by (run, column, row).
#include "common/candidates.cuh"
#include "neighbors/queries.cuh"

constexpr int RUN = WARP * WARP;

struct Postings {
    const i64* keys;     // sorted, and followed by a sentinel above every key
    const Real* values;  // in the order of the keys
    const Real* norms;   // [target]
    int count;
};

__device__ inline i64 first_key(int run, int column) { return ((i64)run << 31 | column) * RUN; }

// Computes each target's norm and each posting's key. `keys` has the layout of targets.values.
extern "C" __global__ void key_postings(Rows targets, i64* keys, Real* norms) {
    for (i64 index = warp_index(); index < targets.count; index += warp_count()) {
        const Row row = row_of(targets, index);
        Real norm = 0;
        for (int place = lane(); place < row.length; place += WARP) {
            keys[targets.offsets[index] + place] =
                first_key(index / RUN, row.column(place)) + index % RUN;
            norm += estimate_term(row.values[place]);
        }
        norm = warp_sum(norm);
        if (lane() == 0) norms[index] = norm;
    }
}

// Applies `sources`, the argsort of the `count` keys and the sentinel.
extern "C" __global__ void sort_postings(const i64* keys, const Real* values, const i64* sources,
                                         int count, i64* sorted_keys, Real* sorted_values) {
    for (i64 index = thread_index(); index <= count; index += thread_count()) {
        sorted_keys[index] = keys[sources[index]];
        if (index < count) sorted_values[index] = values[sources[index]];
    }
}

__device__ inline int first_posting_from(const Postings& postings, i64 key) {
    int low = 0, high = postings.count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (postings.keys[middle] < key) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// Adds the terms of one query `value` to the overlaps of all the targets of the run that store its
// column. Their postings begin at index `start`, and `key` is first_key(run, column). Called by a
// whole warp.
__device__ inline void add_overlaps(Real* overlaps, const Postings& postings, i64 start, i64 key,
                                    Real value) {
    for (bool more = true; more; start += WARP) {
        const i64 index = min(start + lane(), (i64)postings.count);
        const i64 row = postings.keys[index] - key;
        if (row < RUN) {
            const Real other = postings.values[index];
            overlaps[row] +=
                MANHATTAN ? fabs(value) + fabs(other) - fabs(value - other) : 2 * value * other;
        }
        more = __ballot_sync(ALL_LANES, row < RUN) == ALL_LANES;
    }
}

// Each block is one warp, and takes one query and one run at a time. A row occurs at most once
// among a column's postings, so updating `overlaps` needs no atomics.
extern "C" __global__ void __launch_bounds__(WARP)
    filter_inverted(Postings postings, Queries queries, int target_count, Candidates candidates,
                    int count, Real tolerance) {
    __shared__ Real overlaps[RUN];
    const int runs = (target_count - 1) / RUN + 1;
    for (i64 task = blockIdx.x; task < (i64)count * runs; task += gridDim.x) {
        const int run = task / count, query = candidates.listed[task % count];
        const int rows = min(target_count - run * RUN, RUN), end = queries.offsets[query + 1];
        for (int row = lane(); row < rows; row += WARP) overlaps[row] = 0;
        __syncthreads();  // the overlaps are zeroed
        Real norm = 0;
        for (i64 first = queries.offsets[query]; first < end; first += WARP) {
            const i64 own = min(first + lane(), (i64)end - 1);
            const i64 key = first_key(run, queries.columns[own]);
            const int start = first_posting_from(postings, key);
            const Real value = first + lane() < end ? queries.values[own] : 0;
            norm += estimate_term(value);
            const bool shared = value != 0 && postings.keys[start] - key < RUN;
            for (u32 left = __ballot_sync(ALL_LANES, shared); left; left &= left - 1) {
                const int holder = __ffs(left) - 1;
                add_overlaps(overlaps, postings, __shfl_sync(ALL_LANES, start, holder),
                             __shfl_sync(ALL_LANES, key, holder),
                             __shfl_sync(ALL_LANES, value, holder));
                __syncthreads();  // another lane may have the same row in the next column
            }
        }
        norm = warp_sum(norm);
        const Real limit = estimate_limit(candidates.limits[query], tolerance);
        for (int first = 0; first < rows; first += WARP) {
            bool possible = false;
            if (first + lane() < rows) {
                // The rounding error is below (tolerance - 1) * norms. A NaN keeps the pair.
                const Real norms = norm + postings.norms[run * RUN + first + lane()];
                possible = !(norms - overlaps[first + lane()] > limit + (tolerance - 1) * norms);
            }
            const u32 bits = __ballot_sync(ALL_LANES, possible);
            if (lane() == 0)
                candidates.bits[(i64)query * candidates.words + (run * RUN + first) / WARP] = bits;
        }
    }
}
