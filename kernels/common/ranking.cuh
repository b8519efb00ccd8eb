// Turns a row's dot products with the centres into a label, or into a shortlist for the recheck.
//
// For a centred and scaled row x and centre c, define
//
//   score = bias[c] - reach[x] * slope[c] + product_scale * dot(x, c)
//   error = reach[x] * slope[c] + slack[c]
//
// Then docs/cuda.md ("The error bound") proves that, up to norm[x] * norm_error,
//
//   norm[x] + score  <=  scale^2 * reference distance  <=  norm[x] + score + 2 * error.
//
// This also holds for any larger reach, so several rows can share one. operands.cu computes the
// terms. Parameters: Real and TERMS, the number of values stored per centre.
#include "common/shortlist.cuh"
#include "common/worklist.cuh"

struct Terms {
    Real* norms;      // [row]: |x|^2, or NaN if the row is so large that scores could overflow
    Real* reaches;    // [row]: an upper bound on |x| that also covers the rounding of x
    Real* row_steps;  // [row]: the quantisation step; for 8 bits only
    Real* centers;    // [centre, TERMS]: bias, slope and, for 8 bits, the quantisation step
    Real* slacks;     // [centre]
    Real product_scale;
    Real norm_error;
};

constexpr Real SPARE_SCORE = 0x1p120;  // the score of padding; above that of any real centre

__device__ inline Real score_of(const Terms& terms, i64 center, Real reach, Real product) {
    const Real* own = terms.centers + TERMS * center;
    return own[0] - reach * own[1] + terms.product_scale * product;
}

// Tracks one lane's best scores for one row, with two min instructions per score and no branch.
//
// Picture the scores as a matrix of groups x slots (see shortlist.cuh). This keeps the minimum of
// each slot over all groups, and the three smallest of the groups' minima. The best score is in the
// group with the smallest minimum, at the slot with the smallest minimum. Any other score is in
// another group or another slot, so the runner-up is the smaller of the second-best group minimum
// and the second-best slot minimum.
struct Ranking {
    Real slots[SLOTS];              // each slot's minimum
    Real first, second, third;      // the three smallest group minima
    int first_group, second_group;  // the groups that have the first two

    __device__ void clear() {
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) slots[slot] = SPARE_SCORE;
        first = second = third = SPARE_SCORE;
        first_group = second_group = 0;
    }

    __device__ void add_to_slot(int slot, Real score) { slots[slot] = min(slots[slot], score); }

    __device__ void add_group(int group, Real least) {
        const bool leads = least < first, follows = least < second;
        third = follows ? second : min(third, least);
        second_group = leads ? first_group : follows ? group : second_group;
        second = leads ? first : min(second, least);
        first_group = leads ? group : first_group;
        first = min(first, least);
    }

    __device__ void raise_to_zero() {
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) slots[slot] = max(slots[slot], Real(0));
        first = max(first, Real(0)), second = max(second, Real(0)), third = max(third, Real(0));
    }

    // A shortlist that includes every centre whose score is not above `limit`.
    __device__ Shortlist within(Real limit) const {
        u32 mask = 0;
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) mask |= slots[slot] > limit ? 0 : 1u << slot;
        if (!(third > limit)) return Shortlist::of_every_group(mask);
        return Shortlist::of(mask, first_group, second > limit ? first_group : second_group);
    }
};

// A row's two best scores. The best centre belongs to lane `member` of the quad, and is in `group`
// at one of the slots in the mask `tied`. That mask usually has a single bit.
struct Top2 {
    Real best, runner_up;
    int member, group;
    u32 tied;
};

// Combines the four Rankings that a quad has for one row. Called by a whole warp.
__device__ inline Top2 top_two(const Ranking& own) {
    u32 tied = 0;
    Real second = own.second;
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot) {
        if (own.slots[slot] > own.first) {
            second = min(second, own.slots[slot]);
        } else {
            tied |= 1u << slot;
        }
    }
    const Real best = warp_min<QUAD>(own.first);
    const int quad = lane() / QUAD * QUAD;
    const int member = __ffs(__ballot_sync(ALL_LANES, !(own.first > best)) >> quad) - 1;
    const int holder = quad + member;
    const Real runner_up =
        warp_min<QUAD>(lane() == holder && __popc(tied) == 1 ? second : own.first);
    return {best, runner_up, member, __shfl_sync(ALL_LANES, own.first_group, holder),
            __shfl_sync(ALL_LANES, tied, holder)};
}

// An upper bound on the best centre's `error`: the maximum over the tied slots.
__device__ inline Real error_of_best(const Top2& top, const Terms& terms, Real reach, int centers) {
    Real error = 0;
    for (u32 left = top.tied; left; left &= left - 1) {
        const i64 center = min(center_at(top.group, __ffs(left) - 1, top.member), centers - 1);
        error = max(error, reach * terms.centers[TERMS * center + 1] + terms.slacks[center]);
    }
    return error;
}

// Labels each row whose runner-up is certainly farther than its best centre, and queues the other
// rows with their shortlists.
//
// Called by a whole warp. Each quad has ranked ROWS rows, and its lane i passes the index of the
// i-th as `row`, or -1 for none. `lift` is a constant that the caller added to every score. COARSE
// is true for the 8-bit screen.
template <bool COARSE, int ROWS>
__device__ inline void decide(const Worklist& work, const Terms& terms,
                              const Ranking (&rankings)[ROWS], Real reach, int row, Real lift = 0) {
    int own_lane = lane();
    pin(own_lane);  // otherwise `member` is hoisted above the caller's loop, and spills
    const int member = own_lane % QUAD, quad = own_lane - member;
    Top2 own = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const Top2 top = top_two(rankings[i]);
        if (member == i) own = top;
    }
    Real limit = 0;  // a centre with a higher score is certainly farther than the best
    if (row >= 0) {
        const Real norm = terms.norms[row] - lift;
        const Real norm_error = (terms.norms[row] + lift) * terms.norm_error;
        limit = own.best + 2 * (error_of_best(own, terms, reach, work.centers) + norm_error);
        if (own.runner_up > limit) {
            const int winner = center_at(own.group, __ffs(own.tied) - 1, own.member);
            settle(work, row, winner, norm + limit, norm - norm_error + own.runner_up);
            row = -1;
        }
    }
    if (!__ballot_sync(ALL_LANES, row >= 0)) return;

    int candidates = 0;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const i64 listed = __shfl_sync(ALL_LANES, row, quad + i);
        const Shortlist list = rankings[i].within(__shfl_sync(ALL_LANES, limit, quad + i));
        if (listed >= 0) work.shortlists[listed * QUAD + member] = list.bits;
        const int count = warp_sum<QUAD>(list.length(work.centers));
        if (member == i) candidates = count;
    }
    if constexpr (COARSE) row = defer_if_cheaper(work, row, candidates);
    if (row >= 0) send_to_recheck(work, row, candidates);
}
