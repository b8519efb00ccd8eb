// Clusters kept as sizes and means, and the cost of merging two.
// gpukm/backends/protocol/hierarchy.py gives the formulas. gpukm/backends/mean_bound.py gives the
// lower bound that rules out most pairs.
//
// Parameters: Member, the rows' type, and Real, the type of the rounded means.
#include "hierarchy/linkage.cuh"

// A cluster's mean is its first row + sums / size.
struct Means {
    const Member* rows;
    const int* members;  // [cluster]: the index of its first row
    double* sizes;       // [cluster]
    double* variances;   // [cluster]: its rows' mean squared distance from their mean
    int* slots;          // [cluster]: its row of `sums`; until it merges, row 0, which is all zeros
    double* sums;        // [slot, column]: the sum of (row - first row) over a cluster
    Real* rounded;       // [cluster, column]: mean - origin, for the lower bounds
    double* shifts;      // [cluster]: how far rounding may have moved its mean and a target's apart
    const double* origin;  // [column]
    double shift_share;    // this and the next two are the constants of mean_bound.py
    double shift_tiny;
    double shrink;
    int width;
    int linkage;
};

struct Cluster {
    const Member* row;
    const double* sum;
    double size, variance;
};

__device__ inline Cluster cluster_at(const Means& means, int index) {
    return {means.rows + (i64)means.members[index] * means.width,
            means.sums + (i64)means.slots[index] * means.width, means.sizes[index],
            means.variances[index]};
}

// (a b)^2 |mean of one - mean of other|^2, where a and b are the sizes. Called by a whole warp.
__device__ inline double gap(const Cluster& one, const Cluster& other, int width) {
    const double pairs = multiply(one.size, other.size);
    double sum = 0;
#pragma unroll 2
    for (int column = lane(); column < width; column += WARP) {
        const double rows = multiply(pairs, widen(one.row[column]) - widen(other.row[column]));
        const double sums =
            add(multiply(other.size, one.sum[column]), -multiply(one.size, other.sum[column]));
        sum = add(sum, square(add(rows, sums)));
    }
    return warp_sum(sum);
}

// Called by a whole warp.
__device__ inline double merge_cost(const Means& means, const Cluster& one, const Cluster& other) {
    const double pairs = multiply(one.size, other.size), exact = gap(one, other, means.width);
    return means.linkage == WARD ? multiply(2, exact) / multiply(pairs, one.size + other.size)
                                 : add(exact / square(pairs), add(one.variance, other.variance));
}

// How much rounding can add to the squared distance r^2 between two means, if their cost is at most
// `most`. A cost is never below r^2, and the rounded means are at most r + shift apart.
__device__ inline double blur_of(double shift, double most) {
    return shift * (2 * sqrt(most) + shift);
}
