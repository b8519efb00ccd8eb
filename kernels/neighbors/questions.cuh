// The five questions that a neighbour search can ask (NeighborIndex in
// gpukm/backends/protocol/neighbors.py). Each is a struct with overloads of the four functions
// below. The two traversals, search_tree.cu and recheck_candidates.cu, are templates over that
// struct.
//
//   limit_of(question, query)
//       The query's search radius, as a reference distance. It never grows during a search.
//   wants(question, query, range)
//       False if no row of the RowRange can change the answer, however near it is.
//   skipped_label(question, query)
//       A label whose rows cannot change the answer, or NO_LABEL. It is a cheaper form of `wants`.
//   record(question, query, row, distance)
//       Updates the answer with a wanted row that is within the limit.
//
// `query` is an index into the current batch. Only one thread at a time calls `record` for a query.
// No final result depends on the order in which rows are visited.
#include "neighbors/labels.cuh"
#include "neighbors/union_find.cuh"

constexpr double ANSWERED = -1;  // the limit of a finished query: no distance is within it

template <class Question>
__device__ inline int skipped_label(const Question&, int) {
    return NO_LABEL;
}

// DBSCAN's core test: the total weight of the rows within `limit`, capped at `enough`.
struct WeightWithin {
    double limit;
    const i64* weights;  // [row], or null
    i64 enough;
    i64* totals;  // [query]
};

__device__ inline double limit_of(const WeightWithin& question, int query) {
    return question.totals[query] < question.enough ? question.limit : ANSWERED;
}

__device__ inline bool wants(const WeightWithin&, int, const RowRange&) { return true; }

__device__ inline void record(const WeightWithin& question, int query, int row, double) {
    const i64 weight = question.weights ? question.weights[row] : 1;
    question.totals[query] = min(question.totals[query] + weight, question.enough);
}

// DBSCAN's clusters: unites each query with the labelled rows within `limit` at earlier places.
//
// A row's label is its cached union-find root. That may be stale, but two equal ones prove that the
// rows are already connected.
//
// The search may be split into passes over ever larger subtrees. A pass handles the pairs that are
// in the same aligned block of `span` places, but not in the same aligned block of `done_span`
// places, which earlier passes have handled.
struct Components {
    double limit;
    const int* rows;    // [query]: its row
    const int* places;  // [query]: its place
    const int* labels;  // [row]: the cached root, or NO_LABEL for a row that takes no part
    int* parents;       // [row]: the union-find forest
    i64 span;           // a power of two
    i64 done_span;      // a smaller power of two
};

__device__ inline double limit_of(const Components& question, int) { return question.limit; }

__device__ inline int skipped_label(const Components& question, int query) {
    return question.labels[question.rows[query]];
}

__device__ inline bool wants(const Components& question, int query, const RowRange& range) {
    const i64 place = question.places[query];
    const bool in_pass =
        range.end > (place & -question.span) && range.first < (place & -question.done_span);
    if (!in_pass || range.greatest == NO_LABEL) return false;
    if (range.least != range.greatest) return true;
    const int own = skipped_label(question, query);
    return own != range.least &&
           find_root(question.parents, own) != find_root(question.parents, range.least);
}

__device__ inline void record(const Components& question, int query, int row, double) {
    unite(question.parents, question.rows[query], row);
}

// DBSCAN's border rows: the smallest label within `limit`. Labels are compared as unsigned numbers,
// so NO_LABEL is the largest.
struct LeastLabel {
    double limit;
    const int* labels;  // [row]
    int* least;         // [query]: the smallest label so far
};

__device__ inline double limit_of(const LeastLabel& question, int) { return question.limit; }

__device__ inline int skipped_label(const LeastLabel& question, int query) {
    return question.least[query];
}

__device__ inline bool wants(const LeastLabel& question, int query, const RowRange& range) {
    return (u32)range.least < (u32)question.least[query];
}

__device__ inline void record(const LeastLabel& question, int query, int row, double) {
    question.least[query] = question.labels[row];
}

struct Neighbor {
    double distance;
    int row;  // -1 is an empty entry, which sorts after any row at the same distance

    __device__ bool operator<(const Neighbor& other) const {
        return distance < other.distance ||
               (distance == other.distance && (u32)row < (u32)other.row);
    }
};

// The `count` nearest rows. Each query has a max-heap, which starts as empty entries at infinity.
struct Nearest {
    double* distances;  // [query, count]
    int* rows;          // [query, count]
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

__device__ inline bool wants(const Nearest&, int, const RowRange&) { return true; }

__device__ inline void record(const Nearest& question, int query, int row, double distance) {
    const Heap heap(question, query);
    const Neighbor entry{distance, row};
    if (entry < heap.at(0)) heap.replace_top(entry, question.count);
}

// A round of Borůvka's algorithm: each query's lightest edge to a row of another component. An edge
// weighs max(distance, the floors of its two rows); HDBSCAN's floors are the core distances.
//
// The queries of a component share a *ceiling*, the lightest weight that any of them has found, and
// use it as their limit. It never falls below the component's lightest edge. So every query that
// has an edge of that weight finds it, whatever the timing of the other threads.
struct NearestOutside {
    const int* rows;       // [query]: its row
    const int* labels;     // [row]: its component
    const double* floors;  // [row]
    double* ceilings;      // [component]
    double* weights;       // [query]: the weight of its lightest edge so far
    int* ends;             // [query]: the row at the other end of that edge
};

__device__ inline double limit_of(const NearestOutside& question, int query) {
    const int own = question.rows[query];
    const double ceiling = *(volatile double*)(question.ceilings + question.labels[own]);
    const double limit = min(ceiling, question.weights[query]);
    return question.floors[own] <= limit ? limit : ANSWERED;
}

__device__ inline int skipped_label(const NearestOutside& question, int query) {
    return question.labels[question.rows[query]];
}

__device__ inline bool wants(const NearestOutside& question, int query, const RowRange& range) {
    const int component = skipped_label(question, query);
    return range.least != component || range.greatest != component;
}

__device__ inline void record(const NearestOutside& question, int query, int row, double distance) {
    const int own = question.rows[query];
    const double floor = max(question.floors[own], question.floors[row]);
    const Neighbor edge{floor > distance ? floor : distance, row};
    if (!(edge < Neighbor{question.weights[query], question.ends[query]})) return;
    question.weights[query] = edge.distance, question.ends[query] = row;
    double* ceiling = question.ceilings + question.labels[own];
    if (edge.distance < *(volatile double*)ceiling) {
        // Non-negative doubles sort like their bits.
        atomicMin((u64*)ceiling, (u64)__double_as_longlong(edge.distance));
    }
}
