// The questions (question.cuh) of NeighborIndex in gpukm/backends/protocol/neighbors.py.
#include "neighbors/question.cuh"
#include "neighbors/union_find.cuh"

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

// The `count` nearest rows or centres. Each query has a max-heap, which starts as empty entries at
// infinity. If PENALIZED, they rank by weights[query] * distance + prices[row].
struct Nearest {
    double* distances;      // [query, count]
    int* rows;              // [query, count]
    const double* weights;  // or null
    const double* prices;   // or null
    const int* numbers;     // [row]: what the heaps call it; or null
    int count;
};

__device__ inline int number_of(const Nearest& question, int row) {
    return question.numbers ? question.numbers[row] : row;
}

__device__ inline double penalty_of(const Nearest& question, int row) {
    return question.prices && row >= 0 ? question.prices[row] : 0;
}

struct Heap {
    const Nearest& question;
    double* distances;
    int* rows;
    double weight;

    __device__ Heap(const Nearest& question, i64 query)
        : question(question),
          distances(question.distances + query * question.count),
          rows(question.rows + query * question.count),
          weight(PENALIZED && question.weights ? question.weights[query] : 1) {}

    // The entry with its key in place of its distance.
    __device__ Neighbor ranked(Neighbor entry) const {
        if (!PENALIZED) return entry;
        return {add(multiply(weight, entry.distance), penalty_of(question, entry.row)), entry.row};
    }

    __device__ Neighbor at(i64 index) const { return {distances[index], rows[index]}; }

    __device__ void put(i64 index, Neighbor entry) const {
        distances[index] = entry.distance, rows[index] = entry.row;
    }

    __device__ void replace_top(Neighbor entry, int size) const {
        i64 hole = 0;
        while (2 * hole + 1 < size) {
            const i64 left = 2 * hole + 1, right = min(left + 1, (i64)size - 1);
            const bool goes_right = ranked(at(left)) < ranked(at(right));
            const Neighbor child = goes_right ? at(right) : at(left);
            if (!(ranked(entry) < ranked(child))) break;
            put(hole, child);
            hole = goes_right ? right : left;
        }
        put(hole, entry);
    }
};

// If PENALIZED, this is the last key / weight, raised to cover the rounding of the keys.
__device__ inline double limit_of(const Nearest& question, int query) {
    const Heap heap(question, query);
    if (!PENALIZED) return heap.distances[0];
    const double key = heap.ranked(heap.at(0)).distance;
    return max((key + fabs(key) * 0x1p-40 + 0x1p-1000) / heap.weight, ANSWERED / 2);
}

__device__ inline double slope_of(const Nearest& question, int query, bool) {
    return question.prices ? 1 / Heap(question, query).weight : 0;
}

__device__ inline bool is_known(const Nearest& question, int query, int row) {
    bool found = false;
    for (int rank = lane(); rank < question.count; rank += WARP)
        found |= Heap(question, query).rows[rank] == number_of(question, row);
    return __ballot_sync(ALL_LANES, found);
}

__device__ inline void record(const Nearest& question, int query, int row, double distance) {
    const Heap heap(question, query);
    const Neighbor entry{distance, number_of(question, row)};
    if (heap.ranked(entry) < heap.ranked(heap.at(0))) heap.replace_top(entry, question.count);
}

// The nearest rows of every row, from half the pairs. A query meets the target blocks up to its
// own. In those before its own, each pair is offered to the target too. The queries of one launch
// are then none of its targets, so only the targets' heaps need locks.
struct MutualNearest {
    Nearest heaps;    // by row
    const int* rows;  // [query]: its row
    int* locks;       // [row]: 1 while a thread changes its heap
    int first;        // the queries from `first` to `end` take part
    int end;
    int serves_targets;
};

template <>
constexpr bool IS_MUTUAL<MutualNearest> = true;

__device__ inline double limit_of(const MutualNearest& question, int query) {
    return limit_of(question.heaps, question.rows[query]);
}

__device__ inline bool wants(const MutualNearest& question, int query, const RowRange&) {
    return query >= question.first && query < question.end;
}

__device__ inline bool is_known(const MutualNearest& question, int query, int row) {
    return is_known(question.heaps, question.rows[query], row);
}

__device__ inline void record(const MutualNearest& question, int query, int row, double distance) {
    record(question.heaps, question.rows[query], row, distance);
}

// It needs no lock, as the top of a heap only falls.
__device__ inline double target_limit_of(const MutualNearest& question, int row) {
    const volatile double* top = Heap(question.heaps, row).distances;
    return question.serves_targets ? *top : ANSWERED;
}

// Only one lane of a warp comes here, so the holder of a lock is always free to run.
__device__ inline void record_for_target(const MutualNearest& question, int query, int row,
                                         double distance) {
    while (atomicCAS(question.locks + row, 0, 1)) continue;
    __threadfence();  // reads what the last holder wrote, and not this SM's L1 cache
    record(question.heaps, row, question.rows[query], distance);
    __threadfence();  // publishes the heap before the lock is free
    atomicExch(question.locks + row, 0);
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
