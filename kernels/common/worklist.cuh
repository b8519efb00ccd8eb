// The state that the kernels of one assignment step pass to each other:
//
//   Hamerly's test -> `active` -> 8-bit screen -> `deferred` -> float16 screen
//   any screen     -> `labels` if the label is certain, otherwise `doubtful` -> recheck
#include "common/common.cuh"

constexpr float OUTWARD = 0x1p-20f;  // relative padding that covers a margin's float32 roundings
constexpr int MOST_FOR_A_WARP = 12;  // a row with more candidates is rechecked by a whole block

// Indices into Worklist::counters. screens/bounds.py initialises the first two.
enum Counter {
    BOUNDS_RESTING,  // Hamerly's test is switched off for this many more assignments
    COARSE_RESTING,  // the 8-bit screen is switched off for this many more assignments
    ACTIVE,          // the length of `active`
    DEFERRED,        // the length of `deferred`
    FOR_WARPS,       // the number of rows at the front of `doubtful`
    FOR_BLOCKS,      // the number of rows at its back
};

struct Worklist {
    int* labels;
    // [row]: a lower bound on (distance to the second nearest centre) - (distance to its own).
    float* margins;
    int* counters;
    u64* coarse_load;  // the work that the 8-bit screen left to later kernels, in vectors read
    int* active;       // rows that failed Hamerly's test; unused while the test is off
    int* deferred;     // rows that the 8-bit screen passes on to the float16 screen
    int* doubtful;     // rows to recheck: by a warp from the front, by a block from the back
    u64* shortlists;   // [row, lane of its quad]; see shortlist.cuh
    int count;         // the number of rows
    int centers;
    int fine_cost;  // the float16 screen's time per row, in centres read by the recheck
};

// The rows that a screen must process: a list of row indices, or all rows.
struct Selection {
    const int* rows;  // null for rows 0 to count - 1
    int count;

    __device__ Selection(const int* rows, int count) : rows(rows), count(count) {}

    __device__ Selection(const Worklist& work) : rows(work.active), count(work.counters[ACTIVE]) {
        if (work.counters[BOUNDS_RESTING]) rows = nullptr, count = work.count;
    }

    // An index past the end gives the last row, so that a partial tile loads valid data.
    __device__ int operator[](int place) const {
        const int within = min(place, count - 1);
        return rows ? rows[within] : within;
    }
};

// Stores a label that is certain, and the row's margin. `own` is an upper bound on the squared
// distance to `center`, and `others` a lower bound on that to every other centre.
template <class T>
__device__ inline void settle(const Worklist& work, int row, int center, T own, T others) {
    const T nearest_other = sqrt(min(max(others, T(0)), T(0x1p120)));
    const T margin = nearest_other * (1 - OUTWARD) - sqrt(own) * (1 + OUTWARD);
    work.labels[row] = center;
    work.margins[row] = max(margin, T(0));
}

// Queues a row for the recheck. Its margin becomes 0, so the next assignment screens it again.
__device__ inline void send_to_recheck(const Worklist& work, int row, int candidates) {
    if (candidates <= MOST_FOR_A_WARP) {
        work.doubtful[atomicAdd(work.counters + FOR_WARPS, 1)] = row;
    } else {
        work.doubtful[work.count - 1 - atomicAdd(work.counters + FOR_BLOCKS, 1)] = row;
    }
    work.margins[row] = 0;
}

// For a row that the 8-bit screen could not label, chooses the cheaper next step. Returns `row` if
// that is the recheck; otherwise queues the row for the float16 screen and returns -1. Called by a
// whole warp, with row = -1 in lanes that have none.
__device__ inline int defer_if_cheaper(const Worklist& work, int row, int candidates) {
    const int recheck_cost = min(candidates, work.fine_cost) + 2;  // + 2 to read the row from DRAM
    const int load = warp_sum(row >= 0 ? min(recheck_cost, work.fine_cost) : 0);
    if (lane() == 0) atomicAdd(work.coarse_load, (u64)load);
    if (row < 0 || recheck_cost <= work.fine_cost) return row;
    work.deferred[atomicAdd(work.counters + DEFERRED, 1)] = row;
    return -1;
}
