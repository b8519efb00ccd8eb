// Marks the pairs of CSR rows whose direct estimate may be within the query's limit. A warp makes
// a word of marks, and each lane merges its own row with the query until the sum is too great.
#include "neighbors/candidates.cuh"
#include "neighbors/queries.cuh"

extern "C" __global__ void mark_merged(Rows rows, Queries queries, const int* band, int band_count,
                                       Marks marks, int count, Real tolerance) {
    const int words = (band_count - 1) / WARP + 1;
    // Warps that run together share their rows, which then stay in the cache.
    for (i64 task = warp_index(); task < (i64)count * words; task += warp_count()) {
        const int word = task / count, query = marks.listed[task % count];
        const Row row = row_of(rows, band[min(word * WARP + lane(), band_count - 1)]);
        const Real limit = estimate_limit(marks.limits[query], tolerance);
        Real sum = 0;
        merge_sparse(queries, query, row, [&](int, Real left, Real right) {
            sum += estimate_term(left - right);
            return sum <= limit;
        });
        const u32 bits = __ballot_sync(ALL_LANES, sum <= limit);
        if (lane() == 0) marks.bits[(i64)query * marks.words + word] = bits;
    }
}
