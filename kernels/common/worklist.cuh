// What passes between the steps of an assignment: Hamerly's test, the screens and the recheck.
#include "common/common.cuh"

constexpr float OUTWARD = 0x1p-20f;  // covers every float32 rounding of a margin
constexpr int MOST_FOR_A_WARP = 12;  // candidates; more would hold up the whole recheck

// The places in Worklist::counters. screens/bounds.py sets the first two.
enum Counter {
    BOUNDS_RESTING,  // for so many more assignments, every row is screened
    COARSE_RESTING,  // for so many more, the 8-bit screen is skipped
    ACTIVE,          // this and the next three are the lengths of the lists
    DEFERRED,
    FOR_WARPS,
    FOR_BLOCKS,
};

struct Worklist {
    int* labels;
    float* margins;  // the runner-up is at least so much farther than the row's own centre
    int* counters;
    u64* coarse_load;  // the work that the 8-bit screen left to later steps, in vectors read
    int* active;       // the rows to screen, unless the bounds rest
    int* deferred;     // rows that the 8-bit screen leaves to the float16 one
    int* doubtful;     // rows for a warp to recheck from the front, and for a block from the back
    u64* shortlists;   // [row, lane of its quad]
    int count;
    int centers;
    int fine_cost;  // the float16 screen takes as long for a row as the recheck to read so many
};

// The rows that a screen is to go over.
struct Selection {
    const int* rows;  // none means all
    int count;

    __device__ Selection(const int* rows, int count) : rows(rows), count(count) {}

    __device__ Selection(const Worklist& work) : rows(work.active), count(work.counters[ACTIVE]) {
        if (work.counters[BOUNDS_RESTING]) rows = nullptr, count = work.count;
    }

    // Places past the end repeat the last row.
    __device__ int operator[](int place) const {
        const int within = min(place, count - 1);
        return rows ? rows[within] : within;
    }
};

// The row's centre is certain, at a squared distance of at most `own`; the rest are past `others`.
template <class T>
__device__ inline void settle(const Worklist& work, int row, int center, T own, T others) {
    const T nearest_other = sqrt(min(max(others, T(0)), T(0x1p120)));
    const T margin = nearest_other * (1 - OUTWARD) - sqrt(own) * (1 + OUTWARD);
    work.labels[row] = center;
    work.margins[row] = max(margin, T(0));
}

__device__ inline void send_to_recheck(const Worklist& work, int row, int candidates) {
    if (candidates <= MOST_FOR_A_WARP) {
        work.doubtful[atomicAdd(work.counters + FOR_WARPS, 1)] = row;
    } else {
        work.doubtful[work.count - 1 - atomicAdd(work.counters + FOR_BLOCKS, 1)] = row;
    }
    work.margins[row] = 0;
}

// The whole warp calls this, with -1 for no row. Returns -1 for a row that it leaves to the
// float16 screen.
__device__ inline int defer_if_cheaper(const Worklist& work, int row, int candidates) {
    const int recheck_cost = min(candidates, work.fine_cost) + 2;  // the row itself comes from DRAM
    const int load = warp_sum(row >= 0 ? min(recheck_cost, work.fine_cost) : 0);
    if (lane() == 0) atomicAdd(work.coarse_load, (u64)load);
    if (row < 0 || recheck_cost <= work.fine_cost) return row;
    work.deferred[atomicAdd(work.counters + DEFERRED, 1)] = row;
    return -1;
}
