// Step 1 of candidates.cuh: lists the queries that still need a target block, and saves their
// current limits for the filter.
#include "neighbors/candidates.cuh"
#include "neighbors/questions.cuh"

// One thread per query, and one atomicAdd per warp.
template <class Question>
__device__ inline void list_queries(const Question& question, int count, const Places& targets,
                                    const Candidates& candidates, u64* tally) {
    const int query = min(thread_index(), (i64)count - 1);
    const RowRange range =
        range_of_node(targets.summaries, 1, targets.first, targets.first + targets.count);
    const double limit = limit_of(question, query);
    const bool needs = thread_index() < count && limit >= 0 && wants(question, query, range);
    const u32 needing = __ballot_sync(ALL_LANES, needs);
    int start = 0;
    if (lane() == 0 && needing) start = atomicAdd(tally + LISTED, (u64)__popc(needing));
    start = __shfl_sync(ALL_LANES, start, 0);
    if (needs) {
        candidates.listed[start + __popc(needing & ((1u << lane()) - 1))] = query;
        candidates.limits[query] = limit;
    }
}

extern "C" __global__ void list_weight_within(WeightWithin question, int count, Places targets,
                                              Candidates candidates, u64* tally) {
    list_queries(question, count, targets, candidates, tally);
}

extern "C" __global__ void list_components(Components question, int count, Places targets,
                                           Candidates candidates, u64* tally) {
    list_queries(question, count, targets, candidates, tally);
}

extern "C" __global__ void list_least_label(LeastLabel question, int count, Places targets,
                                            Candidates candidates, u64* tally) {
    list_queries(question, count, targets, candidates, tally);
}

extern "C" __global__ void list_nearest(Nearest question, int count, Places targets,
                                        Candidates candidates, u64* tally) {
    list_queries(question, count, targets, candidates, tally);
}

extern "C" __global__ void list_nearest_outside(NearestOutside question, int count, Places targets,
                                                Candidates candidates, u64* tally) {
    list_queries(question, count, targets, candidates, tally);
}
