// Lists the queries that still need a band of rows, with the limits that its pairs are marked by.
#include "neighbors/candidates.cuh"
#include "neighbors/questions.cuh"

// The launch has a thread for each query.
template <class Question>
__device__ inline void list_queries(const Question& question, int count, const Places& band,
                                    const Marks& marks, u64* tally) {
    const int query = min(thread_index(), (i64)count - 1);
    const Group group = group_of_node(band.summaries, 1, band.first, band.first + band.count);
    const double limit = limit_of(question, query);
    const bool needs = thread_index() < count && limit >= 0 && wants(question, query, group);
    const u32 needing = __ballot_sync(ALL_LANES, needs);
    int start = 0;
    if (lane() == 0 && needing) start = atomicAdd(tally + LISTED, (u64)__popc(needing));
    start = __shfl_sync(ALL_LANES, start, 0);
    if (needs) {
        marks.listed[start + __popc(needing & ((1u << lane()) - 1))] = query;
        marks.limits[query] = limit;
    }
}

extern "C" __global__ void list_weight_within(WeightWithin question, int count, Places band,
                                              Marks marks, u64* tally) {
    list_queries(question, count, band, marks, tally);
}

extern "C" __global__ void list_components(Components question, int count, Places band, Marks marks,
                                           u64* tally) {
    list_queries(question, count, band, marks, tally);
}

extern "C" __global__ void list_least_label(LeastLabel question, int count, Places band,
                                            Marks marks, u64* tally) {
    list_queries(question, count, band, marks, tally);
}

extern "C" __global__ void list_nearest(Nearest question, int count, Places band, Marks marks,
                                        u64* tally) {
    list_queries(question, count, band, marks, tally);
}

extern "C" __global__ void list_nearest_outside(NearestOutside question, int count, Places band,
                                                Marks marks, u64* tally) {
    list_queries(question, count, band, marks, tally);
}
