// Agglomerative clustering in linear memory: merges clusters, and finds each one's nearest if the
// rows have few columns. That search uses two levels of bounding boxes: a *leaf* is 32 live
// clusters, and a *branch* is 32 leaves. search_means.cu is the search for wider rows.
//
// Most loops are not unrolled, because that would double the compile time.
#include "hierarchy/means.cuh"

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

// Stores the rounded form of the mean `first` + offset(column). Called by a whole warp.
template <class Offset>
__device__ inline void round_mean(const Means& means, i64 cluster, const Member* first,
                                  Offset offset) {
    double length = 0;
#pragma unroll 1
    for (int column = lane(); column < means.width; column += WARP) {
        Real* rounded = means.rounded + cluster * means.width + column;
        store(rounded, (widen(first[column]) - means.origin[column]) + offset(column));
        length += square(widen(*rounded));
    }
    length = sqrt(warp_sum(length));
    if (lane() == 0) means.shifts[cluster] = means.shift_share * length + means.shift_tiny;
}

extern "C" __global__ void first_means(Means means, int count) {
    for (i64 cluster = warp_index(); cluster < count; cluster += warp_count())
        round_mean(means, cluster, cluster_at(means, cluster).row, [](int) { return 0.0; });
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
        round_mean(means, index, one.row, [&](int column) {
            const double step = widen(other.row[column]) - widen(one.row[column]);
            sums[column] = add(add(one.sum[column], other.sum[column]), multiply(b, step));
            return sums[column] / (a + b);
        });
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
    const double shift;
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
        best.keep({merge_cost(means, own, cluster_at(means, cluster)), cluster});
        most = best.cost / means.shrink;
        blur = blur_of(shift, most);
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

// One warp per query. It first rechecks the 32 clusters of its own leaf, since their best cost
// usually rules out most of the others.
extern "C" __global__ void nearest_mean(Means means, Live live, const int* queries, int count,
                                        double* costs, int* nearest) {
    const int width = means.width;
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        const int cluster = queries[index], home = live.places[cluster] / WARP;
        const Real* mean = means.rounded + (i64)cluster * width;
        Query query{
            means, cluster_at(means, cluster), means.shifts[cluster], Nearest::none(), infinity(),
            0};
        const auto recheck = [&](int leaf) {
            const int place = leaf * WARP + lane(),
                      other = live.clusters[min(place, live.count - 1)];
            const Real* theirs = means.rounded + (i64)other * width;
            Bound bound{0, means.sizes[other], means.variances[other]};
#pragma unroll 1
            for (int column = 0; column < width; ++column)
                bound.squared += square(widen(mean[column]) - widen(theirs[column]));
            query.visit_lanes(place < live.count && other != cluster, bound, other,
                              [&](int next) { query.offer(next); });
        };
        const auto visit_boxes = [&](const double* boxes, int count, int first, int done,
                                     auto visit) {
            const int box = first + lane();
            const double* values = boxes + min(box, count - 1);
            const auto value = [&](i64 which) { return values[which * count]; };
            Bound bound{0, value(2 * width), value(2 * width + 1)};
#pragma unroll 1
            for (int column = 0; column < width; ++column) {
                const double x = widen(mean[column]);
                bound.squared +=
                    square(max(max(value(2 * column) - x, x - value(2 * column + 1)), 0.0));
            }
            query.visit_lanes(box < count && box != done, bound, box, visit);
        };
        recheck(home);
#pragma unroll 1
        for (int first = 0; first < live.branches; first += WARP) {
            visit_boxes(live.branch_boxes, live.branches, first, -1, [&](int branch) {
                visit_boxes(live.leaf_boxes, live.leaves, branch * WARP, home, recheck);
            });
        }
        if (lane() == 0) costs[index] = query.best.cost, nearest[index] = query.best.cluster;
    }
}
