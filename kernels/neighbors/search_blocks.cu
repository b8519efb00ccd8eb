// The search of search.cuh, for a Question of questions.cuh.
#include "neighbors/queries.cuh"
#include "neighbors/questions.cuh"

// A centre that the user has set to NaN counts as infinitely far.
__device__ inline double exact_value(const Question&, const Queries& queries, int query,
                                     const Rows& rows, int row) {
    return min(query_distance(queries, query, rows, row), infinity());
}

#include "neighbors/search.cuh"
