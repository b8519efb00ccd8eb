// The state that the kernels of one assignment step pass to each other. A screen labels the rows
// whose nearest centre is certain, and puts each of the others on a list:
//
//   Hamerly's test -> `active` -> coarse screen -> `deferred` -> float16 screen
//   any screen -> `doubtful`, with a short shortlist -> recheck by a warp
//              -> `crowded`, with a long one -> recheck by a block, or direct differences
#include "common/common.cuh"

constexpr float OUTWARD = 0x1p-20f;  // relative padding that covers a margin's float32 roundings
constexpr int MOST_FOR_A_WARP = 12;  // a row with more candidates is crowded

// Indices into Worklist::counters. screens/bounds.py initialises the first two.
enum Counter {
    BOUNDS_RESTING,  // Hamerly's test is switched off for this many more assignments
    COARSE_RESTING,  // the coarse screen is switched off for this many more assignments
    ACTIVE,          // this and the rest are the lengths of the lists
    DEFERRED,
    DOUBTFUL,
    CROWDED,
};

// Indices into Worklist::loads. The unit of work is the recheck's time per candidate.
enum Load {
    COARSE_LOAD,   // the work that the coarse screen left to later kernels
    CROWDED_LOAD,  // the crowded rows' candidates
};

struct Worklist {
    const i64* halted;  // if set, every kernel returns at once
    int* labels;
    // [row]: a lower bound on scale * (distance to the second nearest centre - that to its own).
    // For a row that awaits the recheck: on scale * the distance to any centre off its shortlist.
    float* margins;
    const double* scale;
    int* counters;
    u64* loads;
    int* active;  // unused while Hamerly's test is off
    int* deferred;
    int* doubtful;
    int* crowded;
    u64* shortlists;  // [row, lane of its quad]; see shortlist.cuh
    int count;        // the number of rows
    int centers;
    int fine_cost;    // the work of the float16 screen, per row
    int direct_cost;  // that of direct differences; 0 if they are not a later step
    int direct_rows;  // they take as long for fewer rows as for this many
};

// The part of a list that one launch processes, so that no launch runs for long.
struct Window {
    int start;
    int size;
};

// The rows that a kernel must process: a window of a list of row indices, or of all the rows.
struct Selection {
    const int* rows;  // null for all rows
    int start, count;

    __device__ Selection(const int* rows, int length, Window window)
        : rows(rows), start(window.start), count(min(length - window.start, window.size)) {}

    // An index past the end gives the last row, so that a partial tile loads valid data.
    __device__ int operator[](int place) const {
        const int within = start + min(place, count - 1);
        return rows ? rows[within] : within;
    }
};

// The rows that Hamerly's test has not settled.
__device__ inline Selection active_rows(const Worklist& work, Window window) {
    if (work.counters[BOUNDS_RESTING]) return {nullptr, work.count, window};
    return {work.active, work.counters[ACTIVE], window};
}

// Whether direct differences screen the crowded rows again. They do if the recheck would cost more.
__device__ inline bool steps_down(const Worklist& work) {
    const u64 cost = (u64)max(work.counters[CROWDED], work.direct_rows) * work.direct_cost;
    return cost && work.loads[CROWDED_LOAD] > cost;
}

// Converts a lower bound on a squared distance to the units of a margin. NaN gives 0.
template <class T>
__device__ inline float root_below(T squared, T scale) {
    return min(sqrt(max(squared, T(0))) * scale, T(0x1p60)) * (1 - OUTWARD);
}

// Stores a label that is certain, and the row's margin. `own` is an upper bound on the squared
// distance to `center`, and `others` is from root_below.
template <class T>
__device__ inline void settle(const Worklist& work, int row, int center, T own, float others,
                              T scale) {
    work.labels[row] = center;
    work.margins[row] = max(others - sqrt(own) * scale * (1 + OUTWARD), T(0));
}

// Puts a row that a screen could not label on the list of the cheapest next step. Called by a whole
// warp, with row = -1 in lanes that have none.
template <bool COARSE, bool DIRECT>
__device__ inline void pass_on(const Worklist& work, int row, int candidates) {
    const int recheck_cost = min(candidates, work.fine_cost) + 2;  // + 2 to read the row from DRAM
    const bool deferred = COARSE && recheck_cost > work.fine_cost;
    const bool is_second_look = DIRECT && work.direct_cost;  // which is reading `crowded`
    const bool crowded = !deferred && !is_second_look && candidates > MOST_FOR_A_WARP;
    if constexpr (COARSE) {
        const int load = warp_sum(row >= 0 ? min(recheck_cost, work.fine_cost) : 0);
        if (lane() == 0) atomicAdd(work.loads + COARSE_LOAD, (u64)load);
    }
    if (row < 0) return;
    if (crowded) atomicAdd(work.loads + CROWDED_LOAD, (u64)candidates);
    int* list = deferred ? work.deferred : crowded ? work.crowded : work.doubtful;
    list[atomicAdd(work.counters + (deferred ? DEFERRED : crowded ? CROWDED : DOUBTFUL), 1)] = row;
}
