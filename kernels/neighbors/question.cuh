// A *question* is what a search asks of each query. It is a struct with overloads of the functions
// below, and the parameter Question names it. search_tree.cu and search.cuh answer any of them.
//
//   limit_of(question, query)
//       The query's search radius, as a reference distance. It never grows during a search.
//   record(question, query, row, distance)
//       Updates the answer with a wanted row that is within the limit.
//
// The others have the defaults that follow. `query` is an index into the current batch. Only one
// thread at a time calls `record` for a query. No final result depends on the order of the rows.
#include "neighbors/labels.cuh"

constexpr double ANSWERED = -0x1p1023;  // the limit of a finished query: nothing is within it

// False if no row of the range can change the answer, however near it is.
template <class Any>
__device__ inline bool wants(const Any&, int, const RowRange&) {
    return true;
}

// A label whose rows cannot change the answer. It is a cheaper form of `wants`.
template <class Any>
__device__ inline int skipped_label(const Any&, int) {
    return NO_LABEL;
}

// Whether the answer has this row already, from a guess. Called by a whole warp.
template <class Any>
__device__ inline bool is_known(const Any&, int, int) {
    return false;
}

// For a mutual search (common/candidates.cuh): a target's own limit, and the update of its answer,
// which any number of threads may call at once. Only search.cuh asks.
template <class Any>
constexpr bool IS_MUTUAL = false;

template <class Any>
__device__ inline double target_limit_of(const Any&, int) {
    return ANSWERED;
}

template <class Any>
__device__ inline void record_for_target(const Any&, int, int, double) {}

// The terms of a PENALIZED search; see common/candidates.cuh. `record` then gets every pair that
// the screen keeps.
template <class Any>
__device__ inline double slope_of(const Any&, int, bool) {
    return 0;
}

template <class Any>
__device__ inline double penalty_of(const Any&, int) {
    return 0;
}
