// Each cluster's nearest, as a PENALIZED question for neighbors/search.cuh. The screens see the
// rounded means. For sizes a and b, variances s and t, and a squared distance D between the means,
//
//   Ward's cost is at most C     if D + (C / 2) * (-1 / b) <= C / (2 a),
//   the average is at most C     if D + t <= C - s.
#include "hierarchy/means.cuh"
#include "neighbors/queries.cuh"
#include "neighbors/question.cuh"

struct NearestMean {
    Means means;
    const int* queries;  // [query]: its cluster
    double* costs;       // [query]: the best so far
    int* nearest;        // [query]
};

__device__ inline double limit_of(const NearestMean& question, int query) {
    const Means& means = question.means;
    const int own = question.queries[query];
    const double most = question.costs[query] / means.shrink;
    return blur_of(means.shifts[own], most) +
           (means.linkage == WARD ? most / (2 * means.sizes[own]) : most - means.variances[own]);
}

__device__ inline double slope_of(const NearestMean& question, int query, bool for_guess) {
    const Means& means = question.means;
    if (means.linkage != WARD) return 1;
    return for_guess ? 1 / means.sizes[question.queries[query]]
                     : question.costs[query] / (2 * means.shrink);
}

__device__ inline double penalty_of(const NearestMean& question, int cluster) {
    const Means& means = question.means;
    return means.linkage == WARD ? -1 / means.sizes[cluster] : means.variances[cluster];
}

__device__ inline bool is_known(const NearestMean& question, int query, int cluster) {
    return __ballot_sync(ALL_LANES,
                         cluster == question.queries[query] || cluster == question.nearest[query]);
}

__device__ inline double exact_value(const NearestMean& question, const Queries&, int query,
                                     const Rows&, int cluster) {
    const Means& means = question.means;
    return merge_cost(means, cluster_at(means, question.queries[query]),
                      cluster_at(means, cluster));
}

__device__ inline void record(const NearestMean& question, int query, int cluster, double cost) {
    if (Nearest{cost, cluster} < Nearest{question.costs[query], question.nearest[query]})
        question.costs[query] = cost, question.nearest[query] = cluster;
}

#include "neighbors/search.cuh"
