// Marks pairs of CSR rows through an inverted index of the band, so that a pair costs only the
// columns that both store. Its distance is the two norms less their overlap, which can cancel.
//
// The band is taken in runs of RUN rows. A *posting* is a stored value, with a key that sorts by
// run, then column, then row.
#include "neighbors/candidates.cuh"
#include "neighbors/queries.cuh"

constexpr int RUN = WARP * WARP;

struct Postings {
    const i64* keys;     // sorted, and then one that is greater than any
    const Real* values;  // in the same order
    const Real* norms;   // [row of the band]
    int count;
};

__device__ inline i64 first_key(int run, int column) { return ((i64)run << 31 | column) * RUN; }

// `keys` lie as the band's values do.
extern "C" __global__ void key_postings(Rows band, i64* keys, Real* norms) {
    for (i64 index = warp_index(); index < band.count; index += warp_count()) {
        const Row row = row_of(band, index);
        Real norm = 0;
        for (int place = lane(); place < row.length; place += WARP) {
            keys[band.offsets[index] + place] =
                first_key(index / RUN, row.column(place)) + index % RUN;
            norm += estimate_term(row.values[place]);
        }
        norm = warp_sum(norm);
        if (lane() == 0) norms[index] = norm;
    }
}

// `sources` sorts the keys, of which there is one more than `count`.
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

// A warp's work. It goes over the postings of one run and column, which start at `start`.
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

// A block is one warp, and takes a query and a run. A column has a row only once, so no atomics.
extern "C" __global__ void __launch_bounds__(WARP)
    mark_inverted(Postings postings, Queries queries, int band_count, Marks marks, int count,
                  Real tolerance) {
    __shared__ Real overlaps[RUN];
    const int runs = (band_count - 1) / RUN + 1;
    for (i64 task = blockIdx.x; task < (i64)count * runs; task += gridDim.x) {
        const int run = task / count, query = marks.listed[task % count];
        const int rows = min(band_count - run * RUN, RUN), end = queries.offsets[query + 1];
        for (int row = lane(); row < rows; row += WARP) overlaps[row] = 0;
        __syncthreads();  // they are clear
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
        const Real limit = estimate_limit(marks.limits[query], tolerance);
        for (int first = 0; first < rows; first += WARP) {
            bool possible = false;
            if (first + lane() < rows) {
                // The sums err by less than (tolerance - 1) of the norms. A NaN proves nothing.
                const Real norms = norm + postings.norms[run * RUN + first + lane()];
                possible = !(norms - overlaps[first + lane()] > limit + (tolerance - 1) * norms);
            }
            const u32 bits = __ballot_sync(ALL_LANES, possible);
            if (lane() == 0)
                marks.bits[(i64)query * marks.words + (run * RUN + first) / WARP] = bits;
        }
    }
}
