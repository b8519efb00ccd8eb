// The table of a *total* for each pair of clusters: the sum of the distances between their rows, or
// for complete linkage the maximum. For Ward's linkage the distances are squared.
#include "hierarchy/linkage.cuh"

struct Table {
    double* totals;  // in the order of SciPy's condensed distance matrix
    double* sizes;   // [cluster]: 0 once it has been merged into another
    double* within;  // [cluster]: the total over the pairs of its own rows
    int count;
    int linkage;
};

__device__ inline double& total_of(const Table& table, i64 one, i64 other) {
    const i64 low = min(one, other), high = max(one, other);
    return table.totals[low * (2LL * table.count - 3 - low) / 2 + high - 1];
}

// Sets the total of two initial clusters, each of which consists of copies of one row.
__device__ inline void start_total(const Table& table, i64 one, i64 other, double distance) {
    const double pairs = multiply(table.sizes[one], table.sizes[other]);
    total_of(table, one, other) = table.linkage == COMPLETE ? distance : multiply(distance, pairs);
}
