// From products to a label. docs/cuda.md proves that, for centred and scaled vectors, with
//   score = bias[centre] - reach[row] * slope[centre] + product_scale * product
//   width = 2 * (reach[row] * slope[centre] + slack[centre])
// the reference distance lies between norm[row] + score and that plus width, give or take
// norm[row] * norm_error. Any greater reach will do as well. The variant defines TERMS.
#include "common/shortlist.cuh"
#include "common/worklist.cuh"

struct Terms {
    Real* norms;  // NaN for a row too large to rank
    Real* reaches;
    Real* row_steps;  // for 8-bit factors: the value of code 1
    Real* centers;    // [centre, TERMS]: bias, slope and, for 8-bit factors, the step
    Real* slacks;
    Real product_scale;
    Real norm_error;
};

constexpr Real SPARE_SCORE = 0x1p120;  // above that of any real centre

__device__ inline Real score_of(const Terms& terms, i64 center, Real reach, Real product) {
    const Real* own = terms.centers + TERMS * center;
    return own[0] - reach * own[1] + terms.product_scale * product;
}

// One lane's scores for one row, as a table of groups by slots (see shortlist.cuh), of which it
// keeps each slot's minimum and the three least groups' minima: two minima a score, and no
// branch. The best score is where the least group meets the least slot. Every other score is in
// another group or another slot, so the second of these minima is the runner-up.
struct Ranking {
    Real slots[SLOTS];
    Real first, second, third;
    int first_group, second_group;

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

    // Where every score that is not above `limit` may be.
    __device__ Shortlist within(Real limit) const {
        u32 mask = 0;
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) mask |= slots[slot] > limit ? 0 : 1u << slot;
        if (!(third > limit)) return Shortlist::of_every_group(mask);
        return Shortlist::of(mask, first_group, second > limit ? first_group : second_group);
    }
};

// The best centre is in `group`, at one of the `tied` slots of lane `member`; most often the only
// one.
struct Top2 {
    Real best, runner_up;
    int member, group;
    u32 tied;
};

// Over the quad's four rankings of one row.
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

// At least the best centre's error, whichever of the tied slots holds it.
__device__ inline Real error_of_best(const Top2& top, const Terms& terms, Real reach, int centers) {
    Real error = 0;
    for (u32 left = top.tied; left; left &= left - 1) {
        const i64 center = min(center_at(top.group, __ffs(left) - 1, top.member), centers - 1);
        error = max(error, reach * terms.centers[TERMS * center + 1] + terms.slacks[center]);
    }
    return error;
}

// The whole warp calls this. A quad has ranked ROWS rows, and its lane i names row i as `row`;
// -1 stands for none. Each row is labelled, or listed with the centres that may be its nearest.
// `lift` has been added to every score.
template <bool COARSE, int ROWS>
__device__ inline void decide(const Worklist& work, const Terms& terms,
                              const Ranking (&rankings)[ROWS], Real reach, int row, Real lift = 0) {
    int own_lane = lane();
    pin(own_lane);  // or `member` would be worked out before the caller's loop, and spill
    const int member = own_lane % QUAD, quad = own_lane - member;
    Top2 own = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const Top2 top = top_two(rankings[i]);
        if (member == i) own = top;
    }
    Real limit = 0;  // scores above it are certainly farther than the best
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
