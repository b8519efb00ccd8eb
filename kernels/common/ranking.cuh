// Turns a row's scores into a label, or into a shortlist for the recheck.
//
// If DIRECT, a score is an estimate of the distance (common.cuh). Otherwise it comes from a dot
// product, as terms.cuh describes. Parameters: RANKED_SLOTS, DIRECT, COARSE and PROJECTED.
#include "common/shortlist.cuh"
#include "common/terms.cuh"
#include "common/worklist.cuh"

constexpr int PARTS = SLOTS / RANKED_SLOTS;

// Tracks one lane's best scores for one row, with two min instructions per score and no branch.
//
// Picture the scores as a matrix of groups x slots (see shortlist.cuh). This keeps the minimum of
// each slot over all groups, and the three smallest of the groups' minima. The best score is in the
// group with the smallest minimum, at the slot with the smallest minimum. Any other score is in
// another group or another slot, so the runner-up is the smaller of the second-best group minimum
// and the second-best slot minimum.
//
// To save registers, RANKED_SLOTS may be half of SLOTS. Each half of a group then counts as a
// group.
struct Ranking {
    Score slots[RANKED_SLOTS];      // each slot's minimum
    Score first, second, third;     // the three smallest group minima
    int first_group, second_group;  // the groups that have the first two

    __device__ void clear() {
#pragma unroll
        for (int slot = 0; slot < RANKED_SLOTS; ++slot) slots[slot] = SPARE_SCORE;
        first = second = third = SPARE_SCORE;
        first_group = second_group = 0;
    }

    __device__ void add_group(int group, Score least) {
        const bool leads = least < first, follows = least < second;
        third = follows ? second : min(third, least);
        second_group = leads ? first_group : follows ? group : second_group;
        second = leads ? first : min(second, least);
        first_group = leads ? group : first_group;
        first = min(first, least);
    }

    __device__ void raise_to_zero() {
#pragma unroll
        for (int slot = 0; slot < RANKED_SLOTS; ++slot) slots[slot] = max(slots[slot], Score(0));
        first = max(first, Score(0)), second = max(second, Score(0)), third = max(third, Score(0));
    }

    // A shortlist that includes every centre whose score is not above `limit`.
    __device__ Shortlist within(Score limit) const {
        u32 mask = 0;
#pragma unroll
        for (int slot = 0; slot < RANKED_SLOTS; ++slot)
            mask |= slots[slot] > limit ? 0 : 1u << slot;
        if (!(third > limit))
            return Shortlist::of_every_group(mask | mask << (SLOTS - RANKED_SLOTS));
        const u32 one = first_group, other = second > limit ? first_group : second_group;
        mask = mask << one % PARTS * RANKED_SLOTS | mask << other % PARTS * RANKED_SLOTS;
        return Shortlist::of(mask, one / PARTS, other / PARTS);
    }
};

// A row's two best scores. The best centre belongs to lane `member` of the quad, and is in `group`
// at one of the slots in the mask `tied`. That mask usually has a single bit.
struct Top2 {
    Score best, runner_up;
    int member, group;
    u32 tied;
};

// Combines the four Rankings that a quad has for one row. Called by a whole warp.
__device__ inline Top2 top_two(const Ranking& own) {
    u32 tied = 0;
    Score second = own.second;
#pragma unroll
    for (int slot = 0; slot < RANKED_SLOTS; ++slot) {
        if (own.slots[slot] > own.first) {
            second = min(second, own.slots[slot]);
        } else {
            tied |= 1u << slot;
        }
    }
    const Score best = warp_min<QUAD>(own.first);
    const int quad = lane() / QUAD * QUAD;
    const int member = __ffs(__ballot_sync(ALL_LANES, !(own.first > best)) >> quad) - 1;
    const int holder = quad + member;
    const Score runner_up =
        warp_min<QUAD>(lane() == holder && __popc(tied) == 1 ? second : own.first);
    const u32 group = __shfl_sync(ALL_LANES, own.first_group, holder);
    tied = __shfl_sync(ALL_LANES, tied, holder) << group % PARTS * RANKED_SLOTS;
    return {best, runner_up, member, int(group / PARTS), tied};
}

// An upper bound on the best centre's `error`: the maximum over the tied slots.
__device__ inline Score error_of_best(const Top2& top, const Terms& terms, Score reach,
                                      int centers) {
    Score error = 0;
    for (u32 left = top.tied; left; left &= left - 1) {
        const i64 center = min(center_at(top.group, __ffs(left) - 1, top.member), centers - 1);
        error = max(error, reach * terms.centers[TERMS * center + 1] + terms.slacks[center]);
    }
    return error;
}

// Labels each row whose runner-up is certainly farther than its best centre, and passes on the
// other rows with their shortlists.
//
// Called by a whole warp. Each quad has ranked ROWS rows, and its lane i passes the index of the
// i-th as `row`, or -1 for none. `lift` is a constant that the caller added to every score.
template <int ROWS>
__device__ inline void decide(const Worklist& work, const Terms& terms,
                              const Ranking (&rankings)[ROWS], Score reach, int row,
                              Score lift = 0) {
    int own_lane = lane();
    pin(own_lane);  // otherwise `member` is hoisted above the caller's loop, and spills
    const int member = own_lane % QUAD, quad = own_lane - member;
    Top2 own = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const Top2 top = top_two(rankings[i]);
        if (member == i) own = top;
    }
    Score limit = 0;  // a centre with a higher score is certainly farther than the best
    if (row >= 0) {
        Score upper, lower,
            scale = 1;  // squared: to the best centre, and to all that are ruled out
        if constexpr (DIRECT) {
            upper = limit = estimate_limit(own.best, terms.tolerance);
            lower = estimate_floor(max(own.runner_up, limit), terms.tolerance);
            scale = *terms.scale;
        } else {
            const Score norm = terms.norms[row] - lift;
            const Score norm_error = (terms.norms[row] + lift) * terms.norm_error;
            limit = own.best + 2 * (error_of_best(own, terms, reach, work.centers) + norm_error);
            if (PROJECTED) limit = work.margins[row] - norm + norm_error;  // from bound_own
            upper = norm + limit, lower = norm - norm_error + max(own.runner_up, limit);
        }
        if (own.runner_up > limit) {
            const int winner = center_at(own.group, __ffs(own.tied) - 1, own.member);
            settle(work, row, winner, upper, root_below(lower, scale), scale);
            row = -1;
        } else {
            work.margins[row] = root_below(lower, scale);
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
    pass_on<COARSE, DIRECT>(work, row, candidates);
}
