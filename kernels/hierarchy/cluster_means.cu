// Agglomerative clustering in linear memory, from each cluster's size and mean: finds each
// cluster's nearest, and merges pairs. gpukm/backends/protocol/hierarchy.py gives the formulas for
// the exact costs. gpukm/backends/mean_bound.py gives the lower bound that rules out most pairs.
//
// Parameters: Value, Real (the type of the rounded means) and FROM_PRODUCTS. If that is true, the
// lower bounds come from stored dot products. If false, the rows have few columns, and the search
// uses two levels of bounding boxes: a *leaf* is 32 live clusters, and a *branch* is 32 leaves.
//
// Most loops are not unrolled, because that would double the compile time.
#include "common/ranking.cuh"
#include "hierarchy/linkage.cuh"

// A cluster's mean is its first row + sums / size.
struct Means {
    const Value* rows;
    const int* members;  // [cluster]: the index of its first row
    double* sizes;       // [cluster]
    double* variances;   // [cluster]: its rows' mean squared distance from their mean
    int* slots;          // [cluster]: its row of `sums`; until it merges, row 0, which is all zeros
    double* sums;        // [slot, column]: the sum of (row - first row) over a cluster
    Real* rounded;       // [cluster, column]: mean - origin, for the lower bounds
    const double* origin;  // [column]
    int width;
    int linkage;
};

// The clusters that have not been absorbed. A cluster's *place* is its index in this list.
struct Live {
    const int* clusters;   // [place]
    int* places;           // [cluster]
    double* leaf_boxes;    // [value, leaf]; join_boxes lists the values
    double* branch_boxes;  // [value, branch]
    int count;
    int leaves;
    int branches;
};

// The `count` query clusters from queries[first] on, and their dot products if FROM_PRODUCTS.
struct QueryTile {
    const int* queries;
    const Real* products;
    i64 row_stride;
    i64 center_stride;
    int first;
    int count;
    int resumes;         // whether the outputs already hold the best of some earlier clusters
    double unit;         // 1 / scale^2: converts a score to a squared distance
    double shift_share;  // this and the next two are the constants of mean_bound.py
    double shift_tiny;
    double shrink;
};

struct Cluster {
    const Value* row;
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

__device__ inline void round_mean(const Means& means, i64 cluster, int column, double first,
                                  double offset) {
    store(means.rounded + cluster * means.width + column, (first - means.origin[column]) + offset);
}

extern "C" __global__ void first_means(Means means, int count) {
    for (i64 cluster = warp_index(); cluster < count; cluster += warp_count()) {
        const Value* row = cluster_at(means, cluster).row;
#pragma unroll 1
        for (int column = lane(); column < means.width; column += WARP)
            round_mean(means, cluster, column, widen(row[column]), 0);
    }
}

// Merges each absorbed[i] into kept[i], one warp per pair. Slots are handed out by an atomic, so
// their numbers vary from run to run, but no result depends on them.
extern "C" __global__ void merge_means(Means means, const int* kept, const int* absorbed, int count,
                                       int* last_slot) {
    const int width = means.width;
    for (i64 pair = warp_index(); pair < count; pair += warp_count()) {
        const int index = kept[pair];
        const Cluster one = cluster_at(means, index), other = cluster_at(means, absorbed[pair]);
        const double a = one.size, b = other.size;
        const double rise = gap(one, other, width) / multiply(multiply(a, b), a + b);
        int slot = 0;
        __syncwarp();  // every lane has read the two clusters
        if (lane() == 0) {
            slot = max(means.slots[index], means.slots[absorbed[pair]]);
            if (slot == 0) slot = atomicAdd(last_slot, 1) + 1;
            const double squares = add(multiply(a, one.variance), multiply(b, other.variance));
            means.slots[index] = slot;
            means.sizes[index] = a + b;
            means.variances[index] = add(squares, rise) / (a + b);
        }
        double* sums = means.sums + (i64)__shfl_sync(ALL_LANES, slot, 0) * width;
#pragma unroll 1
        for (int column = lane(); column < width; column += WARP) {
            const double first = widen(one.row[column]), step = widen(other.row[column]) - first;
            const double sum = add(add(one.sum[column], other.sum[column]), multiply(b, step));
            sums[column] = sum;
            round_mean(means, index, column, first, sum / (a + b));
        }
    }
}

// Joins the 32 boxes of a warp's lanes into box number `box` of `count`. A box has 2 * width + 2
// values: each column's minimum and maximum, then the smallest size and the smallest variance.
// value_of(i) gives value i of this lane's box.
template <class ValueOf>
__device__ inline void join_boxes(double* boxes, int count, i64 box, int width, ValueOf value_of) {
#pragma unroll 1
    for (int value = 0; value < 2 * width + 2; ++value) {
        const bool is_greatest = value < 2 * width && value % 2;
        const double own = value_of(value), joined = warp_min(is_greatest ? -own : own);
        if (lane() == 0) boxes[(i64)value * count + box] = is_greatest ? -joined : joined;
    }
}

extern "C" __global__ void bound_leaves(Means means, Live live) {
    const int width = means.width;
    for (i64 leaf = warp_index(); leaf < live.leaves; leaf += warp_count()) {
        const int place = min((int)leaf * WARP + lane(), live.count - 1);
        const int cluster = live.clusters[place];
        if (leaf * WARP + lane() < live.count) live.places[cluster] = place;
        join_boxes(live.leaf_boxes, live.leaves, leaf, width, [&](int value) {
            if (value < 2 * width) return widen(means.rounded[(i64)cluster * width + value / 2]);
            return value == 2 * width ? means.sizes[cluster] : means.variances[cluster];
        });
    }
}

extern "C" __global__ void bound_branches(Live live, int width) {
    for (i64 branch = warp_index(); branch < live.branches; branch += warp_count()) {
        const int leaf = min((int)branch * WARP + lane(), live.leaves - 1);
        join_boxes(live.branch_boxes, live.branches, branch, width,
                   [&](int value) { return live.leaf_boxes[(i64)value * live.leaves + leaf]; });
    }
}

// Lower bounds that hold for one cluster, or for every cluster in a box.
struct Bound {
    double squared;  // the squared distance from the query's rounded mean to theirs
    double size, variance;
};

// The state of a warp's search for one cluster's nearest. It is the same in every lane.
struct Query {
    const Means means;
    const Cluster own;
    const double shift, shrink;
    Nearest best;
    double most, blur;  // the best cost / shrink; and how much rounding can add to `squared`

    // Whether a cluster within this bound could beat or tie the best. It is called for every pair,
    // so it avoids square roots and divisions.
    __device__ bool reaches(const Bound& bound) const {
        const double squared = bound.squared - blur, a = own.size, b = bound.size;
        return means.linkage == WARD ? squared * (2 * a * b) <= most * (a + b)
                                     : squared + (own.variance + bound.variance) <= most;
    }

    // Computes the exact cost of merging with `cluster`, and keeps it if it is the best so far.
    __device__ void offer(int cluster) {
        const Cluster other = cluster_at(means, cluster);
        const double a = own.size, b = other.size, pairs = multiply(a, b);
        const double exact = gap(own, other, means.width);
        keep({means.linkage == WARD ? multiply(2, exact) / multiply(pairs, a + b)
                                    : add(exact / square(pairs), add(own.variance, other.variance)),
              cluster});
    }

    // A cost is never below the squared distance r^2 between the means, so only r <= sqrt(most)
    // matters. The rounded means are then at most r + shift apart, which adds at most `blur`.
    __device__ void keep(const Nearest& found) {
        best.keep(found);
        most = best.cost / shrink;
        blur = shift * (2 * sqrt(most) + shift);
    }

    // Each lane with `waits` set has an item (a cluster or a box) and its bound. The warp calls
    // visit(item) on them, nearest first, and drops those that the best cost so far rules out.
    template <class Visit>
    __device__ void visit_lanes(bool waits, const Bound& bound, int item, Visit visit) {
        while (__ballot_sync(ALL_LANES, waits = waits && reaches(bound))) {
            const Nearest own_item = waits ? Nearest{bound.squared, item} : Nearest::none();
            const int next = own_item.least_in_warp().cluster;
            waits = waits && item != next;
            visit(next);
        }
    }
};

// One warp per query. It first rechecks the 32 clusters of the most promising leaf, since their
// best cost usually rules out most of the others.
extern "C" __global__ void nearest_mean(Means means, Live live, QueryTile tile, Terms terms,
                                        double* costs, int* nearest) {
    const int width = means.width;
    for (i64 row = warp_index(); row < tile.count; row += warp_count()) {
        const i64 index = tile.first + row;
        const int cluster = tile.queries[index];
        const Real* mean = means.rounded + (i64)cluster * width;
        double length = 0;
#pragma unroll 1
        for (int column = lane(); column < width; column += WARP)
            length += square(widen(mean[column]));
        const double shift = tile.shift_share * sqrt(warp_sum(length)) + tile.shift_tiny;
        Query query{
            means, cluster_at(means, cluster), shift, tile.shrink, Nearest::none(), infinity(), 0};
        if (tile.resumes) query.keep({costs[index], nearest[index]});
        const Real reach = FROM_PRODUCTS ? terms.reaches[index] : 0;
        const double norm =
            FROM_PRODUCTS ? widen(terms.norms[index]) * (1.0 - terms.norm_error) : 0;

        const auto bound_at = [&](int place, int other) {
            double squared = 0;
            if constexpr (FROM_PRODUCTS) {
                const i64 at = row * tile.row_stride + place * tile.center_stride;
                squared = (norm + score_of(terms, place, reach, tile.products[at])) * tile.unit;
                squared = squared > 0 && squared < infinity() ? squared : 0;  // NaN also becomes 0
            } else {
                const Real* theirs = means.rounded + (i64)other * width;
#pragma unroll 1
                for (int column = 0; column < width; ++column)
                    squared += square(widen(mean[column]) - widen(theirs[column]));
            }
            return Bound{squared, means.sizes[other], means.variances[other]};
        };
        const auto recheck = [&](int leaf) {
            const int place = min(leaf * WARP + lane(), live.count - 1),
                      other = live.clusters[place];
            query.visit_lanes(leaf * WARP + lane() < live.count && other != cluster,
                              bound_at(place, other), other, [&](int next) { query.offer(next); });
        };

        if constexpr (FROM_PRODUCTS) {
            Nearest promising = {infinity(), 0};
#pragma unroll 2
            for (int place = lane(); place < live.count; place += WARP) {
                const int other = live.clusters[place];
                const Bound bound = bound_at(place, other);
                const float share = float(bound.size) / float(bound.size + query.own.size);
                const double guess =
                    means.linkage == WARD ? bound.squared * share : bound.squared + bound.variance;
                if (other != cluster) promising.keep({guess, place / WARP});
            }
            const int home = promising.least_in_warp().cluster;
#pragma unroll 1
            for (int step = 0; step < live.leaves; ++step)
                recheck(home + step < live.leaves ? home + step : home + step - live.leaves);
        } else {
            const auto visit_boxes = [&](const double* boxes, int count, int first, int done,
                                         auto visit) {
                const int box = first + lane();
                const double* values = boxes + min(box, count - 1);
                const auto value = [&](i64 which) { return values[which * count]; };
                double squared = 0;
#pragma unroll 1
                for (int column = 0; column < width; ++column) {
                    const double x = widen(mean[column]);
                    squared +=
                        square(max(max(value(2 * column) - x, x - value(2 * column + 1)), 0.0));
                }
                const Bound bound{squared, value(2 * width), value(2 * width + 1)};
                query.visit_lanes(box < count && box != done, bound, box, visit);
            };
            const int home = live.places[cluster] / WARP;
            recheck(home);
#pragma unroll 1
            for (int first = 0; first < live.branches; first += WARP) {
                visit_boxes(live.branch_boxes, live.branches, first, -1, [&](int branch) {
                    visit_boxes(live.leaf_boxes, live.leaves, branch * WARP, home, recheck);
                });
            }
        }
        __syncwarp();  // every lane has read the earlier result
        if (lane() == 0) costs[index] = query.best.cost, nearest[index] = query.best.cluster;
    }
}
