// A total for each pair of clusters, in the order of SciPy's condensed distances.
#include "hierarchy/linkage.cuh"

struct Table {
    double* totals;
    double* sizes;   // [cluster]: 0 once it is absorbed
    double* within;  // [cluster]
    int count;
    int linkage;
};

__device__ inline double& total_of(const Table& table, i64 one, i64 other) {
    const i64 low = min(one, other), high = max(one, other);
    return table.totals[low * (2LL * table.count - 3 - low) / 2 + high - 1];
}

// A pair's first total, from the distance between the clusters' rows.
__device__ inline void start_total(const Table& table, i64 one, i64 other, double distance) {
    const double pairs = multiply(table.sizes[one], table.sizes[other]);
    total_of(table, one, other) = table.linkage == COMPLETE ? distance : multiply(distance, pairs);
}
