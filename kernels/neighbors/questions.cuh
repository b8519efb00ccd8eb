// What a search asks about each query's neighbours. search_tree.cu and search_marks.cu serve every
// question through four functions, in which `query` counts from the start of the batch:
//
//   limit_of(question, query)               No farther row matters. It only falls.
//   wants(question, query, group)           False if none of these rows matters, however near.
//   skipped_tag(question, query)            A tag whose rows it does not want, or NO_TAG.
//   record(question, query, row, distance)  Takes in a wanted row that is within the limit.
//
// One thread at a time records for a query. No answer depends on the order of the rows.
#include "neighbors/labels.cuh"
#include "neighbors/union_find.cuh"

constexpr double ANSWERED = -1;  // a limit that nothing is within

template <class Question>
__device__ inline int skipped_tag(const Question&, int) {
    return NO_TAG;
}

struct WeightWithin {
    double limit;
    const i64* weights;  // [row], or none
    i64 enough;
    i64* totals;  // [query]
};

__device__ inline double limit_of(const WeightWithin& question, int query) {
    return question.totals[query] < question.enough ? question.limit : ANSWERED;
}

__device__ inline bool wants(const WeightWithin&, int, const Group&) { return true; }

__device__ inline void record(const WeightWithin& question, int query, int row, double) {
    const i64 weight = question.weights ? question.weights[row] : 1;
    question.totals[query] = min(question.totals[query] + weight, question.enough);
}

// Unites each member with its neighbours at earlier places. A member's tag is a root that it has
// had. A pass takes the pairs that share an aligned run of `span` places, but none of `done_span`.
struct Components {
    double limit;
    const int* rows;    // [query]
    const int* places;  // [query]
    const int* tags;    // [row]
    int* parents;       // [row]
    i64 span;           // this and the next are powers of two
    i64 done_span;
};

__device__ inline double limit_of(const Components& question, int) { return question.limit; }

__device__ inline int skipped_tag(const Components& question, int query) {
    return question.tags[question.rows[query]];
}

__device__ inline bool wants(const Components& question, int query, const Group& group) {
    const i64 place = question.places[query];
    const bool in_pass =
        group.end > (place & -question.span) && group.first < (place & -question.done_span);
    if (!in_pass || group.greatest == NO_TAG) return false;
    if (group.least != group.greatest) return true;
    const int own = skipped_tag(question, query);
    return own != group.least &&
           find_root(question.parents, own) != find_root(question.parents, group.least);
}

__device__ inline void record(const Components& question, int query, int row, double) {
    unite(question.parents, question.rows[query], row);
}

// The tags are labels. As unsigned numbers, they are all below NO_TAG.
struct LeastLabel {
    double limit;
    const int* tags;  // [row]
    int* labels;      // [query]
};

__device__ inline double limit_of(const LeastLabel& question, int) { return question.limit; }

__device__ inline int skipped_tag(const LeastLabel& question, int query) {
    return question.labels[query];
}

__device__ inline bool wants(const LeastLabel& question, int query, const Group& group) {
    return (u32)group.least < (u32)question.labels[query];
}

__device__ inline void record(const LeastLabel& question, int query, int row, double) {
    question.labels[query] = question.tags[row];
}

struct Neighbor {
    double distance;
    int row;  // -1, for none yet, comes after every other

    __device__ bool operator<(const Neighbor& other) const {
        return distance < other.distance ||
               (distance == other.distance && (u32)row < (u32)other.row);
    }
};

// Each query has a heap, with the farthest on top. It starts as rows of -1, infinitely far.
struct Nearest {
    double* distances;  // [query, count]
    int* rows;          // the same
    int count;
};

struct Heap {
    double* distances;
    int* rows;

    __device__ Heap(const Nearest& question, i64 query)
        : distances(question.distances + query * question.count),
          rows(question.rows + query * question.count) {}

    __device__ Neighbor at(i64 index) const { return {distances[index], rows[index]}; }

    __device__ void put(i64 index, Neighbor entry) const {
        distances[index] = entry.distance, rows[index] = entry.row;
    }

    __device__ void replace_top(Neighbor entry, int size) const {
        i64 hole = 0;
        while (2 * hole + 1 < size) {
            const i64 left = 2 * hole + 1, right = min(left + 1, (i64)size - 1);
            const bool goes_right = at(left) < at(right);
            const Neighbor child = goes_right ? at(right) : at(left);
            if (!(entry < child)) break;
            put(hole, child);
            hole = goes_right ? right : left;
        }
        put(hole, entry);
    }
};

__device__ inline double limit_of(const Nearest& question, int query) {
    return Heap(question, query).distances[0];
}

__device__ inline bool wants(const Nearest&, int, const Group&) { return true; }

__device__ inline void record(const Nearest& question, int query, int row, double distance) {
    const Heap heap(question, query);
    const Neighbor entry{distance, row};
    if (entry < heap.at(0)) heap.replace_top(entry, question.count);
}

// The tags are components. A ceiling never falls below its component's lightest edge, so every
// query that has an edge of that weight finds it, whatever the other queries have done.
struct NearestOutside {
    const int* rows;       // [query]
    const int* tags;       // [row]
    const double* floors;  // [row]
    double* ceilings;      // [component]
    double* weights;       // [query], of its lightest edge so far
    int* ends;             // [query], the row that this edge reaches
};

__device__ inline double limit_of(const NearestOutside& question, int query) {
    const int own = question.rows[query];
    const double ceiling = *(volatile double*)(question.ceilings + question.tags[own]);
    const double limit = min(ceiling, question.weights[query]);
    return question.floors[own] <= limit ? limit : ANSWERED;
}

__device__ inline int skipped_tag(const NearestOutside& question, int query) {
    return question.tags[question.rows[query]];
}

__device__ inline bool wants(const NearestOutside& question, int query, const Group& group) {
    const int component = skipped_tag(question, query);
    return group.least != component || group.greatest != component;
}

__device__ inline void record(const NearestOutside& question, int query, int row, double distance) {
    const int own = question.rows[query];
    const double floor = max(question.floors[own], question.floors[row]);
    const Neighbor edge{floor > distance ? floor : distance, row};
    if (!(edge < Neighbor{question.weights[query], question.ends[query]})) return;
    question.weights[query] = edge.distance, question.ends[query] = row;
    double* ceiling = question.ceilings + question.tags[own];
    if (edge.distance < *(volatile double*)ceiling) {
        // Numbers that are not negative order as their bits do.
        atomicMin((u64*)ceiling, (u64)__double_as_longlong(edge.distance));
    }
}
