// What passes between the steps of an assignment: boundary mask, screen and recheck.
#include "common.cuh"

constexpr float OUTWARD = 0x1p-20f;  // covers every float32 rounding of a margin

struct Worklist {
    int* labels;
    float* margins;  // the runner-up is at least so much farther than the row's own centre
    int* active;     // the rows to screen, unless pruning rests
    int* active_count;
    int* resting;   // for so many more iterations, every row is screened
    int* doubtful;  // rows with a shortlist from the front, rows without from the back
    int* shortlisted_count;
    int* unranked_count;
    int* shortlists;  // [row, SHORTLIST]; -1 fills the unused places
    int count;
};

// The rows that a screen is to go over.
struct Selection {
    const int* rows;
    int count;

    __device__ Selection(const Worklist& work)
        : rows(*work.resting ? nullptr : work.active),
          count(*work.resting ? work.count : *work.active_count) {}

    // Places past the end repeat the last row.
    __device__ int operator[](i64 place) const {
        const int within = min(place, count - 1LL);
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

__device__ inline void send_to_recheck(const Worklist& work, int row, bool shortlisted) {
    if (shortlisted) {
        work.doubtful[atomicAdd(work.shortlisted_count, 1)] = row;
    } else {
        work.doubtful[work.count - 1 - atomicAdd(work.unranked_count, 1)] = row;
    }
    work.margins[row] = 0;
}
