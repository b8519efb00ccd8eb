// From products to a label. docs/cuda.md proves that, for centred and scaled vectors, with
//   score = bias[centre] - reach[row] * slope[centre] + product_scale * product
//   width = 2 * (reach[row] * slope[centre] + slack[centre])
// the reference distance lies between norm[row] + score and that plus width, give or take
// norm[row] * norm_error. Any greater reach will do as well. The variant defines TERMS.
#include "shortlist.cuh"
#include "worklist.cuh"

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
constexpr int NO_CENTER = 0x7fffffff;

__device__ inline Real score_of(const Terms& terms, i64 center, Real reach, Real product) {
    const Real* own = terms.centers + TERMS * center;
    return own[0] - reach * own[1] + terms.product_scale * product;
}

// One lane's scores for one row, as a table of groups by slots (see shortlist.cuh), of which it
// keeps each slot's minimum and the three least groups' minima: two instructions a score, and no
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

    // Where every score that is not above `limit` may be.
    __device__ Shortlist within(Real limit) const {
        u32 mask = 0;
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) mask |= slots[slot] > limit ? 0 : 1u << slot;
        if (!(third > limit)) return Shortlist::of_every_group(mask);
        return Shortlist::of(mask, first_group, second > limit ? first_group : second_group);
    }
};

struct Top2 {
    Real best, runner_up;
    int winner;  // a centre that scores `best`, or NO_CENTER if ties hide which does
};

// Over the quad's four rankings of one row.
__device__ inline Top2 top_two(const Ranking& own) {
    int best_slot = 0;
    Real least = own.slots[0], second_slot = SPARE_SCORE;
#pragma unroll
    for (int slot = 1; slot < SLOTS; ++slot) {
        if (own.slots[slot] < least) best_slot = slot;
        second_slot = min(second_slot, max(least, own.slots[slot]));
        least = min(least, own.slots[slot]);
    }
    const Real best = warp_min<QUAD>(own.first);
    const bool known = !(own.first > best) && max(own.second, second_slot) > best;
    const int center = known ? center_at(own.first_group, best_slot, lane() % QUAD) : NO_CENTER;
    const int winner = warp_min<QUAD>(center);
    const bool holds_winner = known && center == winner;
    return {best, warp_min<QUAD>(holds_winner ? min(own.second, second_slot) : own.first), winner};
}

// The whole warp calls this. A quad has ranked ROWS rows, and its lane i names row i as `row`;
// -1 stands for none. Each row is labelled, or listed with the centres that may be its nearest.
template <bool COARSE, int ROWS>
__device__ inline void decide(const Worklist& work, const Terms& terms,
                              const Ranking (&rankings)[ROWS], Real reach, int row) {
    const int member = lane() % QUAD, quad = lane() - member;
    Top2 own = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const Top2 top = top_two(rankings[i]);
        if (member == i) own = top;
    }
    Real limit = infinity();  // scores above it are certainly farther than the winner
    if (row >= 0 && own.winner != NO_CENTER) {
        const Real norm = terms.norms[row], norm_error = norm * terms.norm_error;
        const Real slope = terms.centers[(i64)TERMS * own.winner + 1];
        limit = own.best + 2 * (reach * slope + terms.slacks[own.winner] + norm_error);
        if (own.runner_up > limit) {
            settle(work, row, own.winner, norm + limit, norm - norm_error + own.runner_up);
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
        if constexpr (COARSE) {
            const int count = warp_sum<QUAD>(list.length(work.centers));
            if (member == i) candidates = count;
        }
    }
    if constexpr (COARSE) {
        send_on_from_coarse(work, row, candidates);
    } else if (row >= 0) {
        send_to_recheck(work, row, true);
    }
}
