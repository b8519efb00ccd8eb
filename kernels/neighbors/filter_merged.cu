// A filter (step 2 of candidates.cuh) for CSR rows, which sums the differences in Real. It is
// slower than filter_inverted.cu, but does not cancel. A warp takes one query and 32 targets. Each
// lane merges its target with the query, and stops as soon as the sum exceeds the limit.
#include "common/candidates.cuh"
#include "neighbors/queries.cuh"

extern "C" __global__ void filter_merged(Rows rows, Queries queries, int target_count,
                                         Candidates candidates, int count, Real tolerance) {
    const int words = (target_count - 1) / WARP + 1;
    // Consecutive warps take the same targets, which therefore stay in the cache.
    for (i64 task = warp_index(); task < (i64)count * words; task += warp_count()) {
        const int word = task / count, query = candidates.listed[task % count];
        const Row row = row_of(rows, min(word * WARP + lane(), target_count - 1));
        const Real limit = estimate_limit(candidates.limits[query], tolerance);
        Real sum = 0;
        merge_sparse(queries, query, row, [&](int, Real left, Real right) {
            sum = joined_estimate(sum, estimate_term(left - right));
            return sum <= limit;
        });
        const u32 bits = __ballot_sync(ALL_LANES, sum <= limit);
        if (lane() == 0) candidates.bits[(i64)query * candidates.words + word] = bits;
    }
}
