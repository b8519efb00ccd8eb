// Clusters as their sizes and sums: the search for each one's nearest, and their merging.
// gpukm/backends/protocol/hierarchy.py defines the results, and mean_bound.py the screen.
//
// Few loops are unrolled, as that would double the time to compile.
//
// The variant defines Value, Real (the rounded means' type) and FROM_PRODUCTS: if not, the rows are
// narrow, and each *run* of 32 live clusters, and each *group* of 32 runs, has a bounding box.
#include "common/ranking.cuh"
#include "hierarchy/linkage.cuh"

struct Means {
    const Value* rows;
    const int* members;    // [cluster]: its first row
    double* sizes;         // [cluster]
    double* variances;     // [cluster]
    int* slots;            // [cluster]: its row of `sums`; at first row 0, which stays zero
    double* sums;          // [slot, column]
    Real* rounded;         // [cluster, column]: the mean less the origin
    const double* origin;  // [column]
    int width;
    int linkage;
};

struct Live {
    const int* clusters;  // [place]
    int* places;          // [cluster]
    double* run_boxes;    // [value, run]
    double* group_boxes;  // [value, group]
    int count;
    int runs;
    int groups;
};

// Queries first to first + count, with their products if there are any.
struct Search {
    const int* queries;
    const Real* products;
    i64 row_stride;
    i64 center_stride;
    int first;
    int count;
    int resumes;  // the results hold the best among other clusters
    double unit;  // the squared distance for a score of one
    double shift_share;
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

// A warp's work: the squared distance between the means, times the square of the sizes' product.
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

// A warp to each pair. Which slot a cluster gets changes no result.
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

// A box's values are the least and the greatest of each column, the least size and the least
// variance. A warp joins 32 of them, which `value_of(value)` gives for each lane.
template <class ValueOf>
__device__ inline void join_boxes(double* boxes, int count, i64 box, int width, ValueOf value_of) {
#pragma unroll 1
    for (int value = 0; value < 2 * width + 2; ++value) {
        const bool is_greatest = value < 2 * width && value % 2;
        const double own = value_of(value), joined = warp_min(is_greatest ? -own : own);
        if (lane() == 0) boxes[(i64)value * count + box] = is_greatest ? -joined : joined;
    }
}

extern "C" __global__ void box_runs(Means means, Live live) {
    const int width = means.width;
    for (i64 run = warp_index(); run < live.runs; run += warp_count()) {
        const int place = min((int)run * WARP + lane(), live.count - 1);
        const int cluster = live.clusters[place];
        if (run * WARP + lane() < live.count) live.places[cluster] = place;
        join_boxes(live.run_boxes, live.runs, run, width, [&](int value) {
            if (value < 2 * width) return widen(means.rounded[(i64)cluster * width + value / 2]);
            return value == 2 * width ? means.sizes[cluster] : means.variances[cluster];
        });
    }
}

extern "C" __global__ void box_groups(Live live, int width) {
    for (i64 group = warp_index(); group < live.groups; group += warp_count()) {
        const int run = min((int)group * WARP + lane(), live.runs - 1);
        join_boxes(live.group_boxes, live.groups, group, width,
                   [&](int value) { return live.run_boxes[(i64)value * live.runs + run]; });
    }
}

// What a screen knows of a cluster, or of all those in a box: lower bounds on these three.
struct Bound {
    double squared;  // the distance between rounded means
    double size, variance;
};

// A warp's search for one cluster's nearest. Every lane has the same state.
struct Query {
    const Means means;
    const Cluster own;
    const double shift, shrink;
    Nearest best;
    double most, blur;  // the best cost, and a squared distance's error, with room for rounding

    // Takes no root and no quotient, as it is asked of every pair.
    __device__ bool reaches(const Bound& bound) const {
        const double squared = bound.squared - blur, a = own.size, b = bound.size;
        return means.linkage == WARD ? squared * (2 * a * b) <= most * (a + b)
                                     : squared + (own.variance + bound.variance) <= most;
    }

    // Decides by the exact cost. That is never below the squared distance r², of which a screen
    // sees at most (r + shift)².
    __device__ void offer(int cluster) {
        const Cluster other = cluster_at(means, cluster);
        const double a = own.size, b = other.size, pairs = multiply(a, b);
        const double exact = gap(own, other, means.width);
        keep({means.linkage == WARD ? multiply(2, exact) / multiply(pairs, a + b)
                                    : add(exact / square(pairs), add(own.variance, other.variance)),
              cluster});
    }

    __device__ void keep(const Nearest& found) {
        best.keep(found);
        most = best.cost / shrink;
        blur = shift * (2 * sqrt(most) + shift);
    }

    // Calls `visit` with each lane's `item` that is still within reach, the nearest first.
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

// A warp to each query. It rechecks one promising run first, whose best cost rules out most others.
extern "C" __global__ void nearest_mean(Means means, Live live, Search search, Terms terms,
                                        double* costs, int* nearest) {
    const int width = means.width;
    for (i64 row = warp_index(); row < search.count; row += warp_count()) {
        const i64 index = search.first + row;
        const int cluster = search.queries[index];
        const Real* mean = means.rounded + (i64)cluster * width;
        double length = 0;
#pragma unroll 1
        for (int column = lane(); column < width; column += WARP)
            length += square(widen(mean[column]));
        const double shift = search.shift_share * sqrt(warp_sum(length)) + search.shift_tiny;
        Query query{
            means, cluster_at(means, cluster), shift, search.shrink, Nearest::none(), infinity(),
            0};
        if (search.resumes) query.keep({costs[index], nearest[index]});
        const Real reach = FROM_PRODUCTS ? terms.reaches[index] : 0;
        const double norm =
            FROM_PRODUCTS ? widen(terms.norms[index]) * (1.0 - terms.norm_error) : 0;

        const auto bound_at = [&](int place, int other) {
            double squared = 0;
            if constexpr (FROM_PRODUCTS) {
                const i64 at = row * search.row_stride + place * search.center_stride;
                squared = (norm + score_of(terms, place, reach, search.products[at])) * search.unit;
                squared = squared > 0 && squared < infinity() ? squared : 0;  // it may be NaN
            } else {
                const Real* theirs = means.rounded + (i64)other * width;
#pragma unroll 1
                for (int column = 0; column < width; ++column)
                    squared += square(widen(mean[column]) - widen(theirs[column]));
            }
            return Bound{squared, means.sizes[other], means.variances[other]};
        };
        const auto recheck = [&](int run) {
            const int place = min(run * WARP + lane(), live.count - 1),
                      other = live.clusters[place];
            query.visit_lanes(run * WARP + lane() < live.count && other != cluster,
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
            for (int step = 0; step < live.runs; ++step)
                recheck(home + step < live.runs ? home + step : home + step - live.runs);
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
            for (int first = 0; first < live.groups; first += WARP) {
                visit_boxes(live.group_boxes, live.groups, first, -1, [&](int group) {
                    visit_boxes(live.run_boxes, live.runs, group * WARP, home, recheck);
                });
            }
        }
        __syncwarp();  // every lane has read the earlier result
        if (lane() == 0) costs[index] = query.best.cost, nearest[index] = query.best.cluster;
    }
}
