// From a product to a label. docs/design.md proves that, in the frame's units, with
//   score = bias[centre] - reach[row] * slope[centre] + product_scale * product
//   width = 2 * (reach[row] * slope[centre] + slack[centre])
// the reference distance lies between norm[row] + score and that plus width, give or take
// norm[row] * norm_error.
#include "worklist.cuh"

struct Terms {
    Real* norms;  // NaN for a row too large to rank
    Real* reaches;
    Real* bias_and_slope;  // [centre, 2]
    Real* slacks;
    Real product_scale;
    Real norm_error;
};

constexpr Real SPARE_SCORE = 0x1p120;  // above that of any real centre
constexpr int QUAD = 4;                // lanes that share a row, each with some of its centres
static_assert(SHORTLIST == 2 * QUAD, "each lane of a quad puts two centres on the shortlist");

// A lane's three best scores.
struct Podium {
    Real first = SPARE_SCORE, second = SPARE_SCORE, third = SPARE_SCORE;
    int first_center = 0, second_center = 0;
};

// The whole warp calls this; quads with no `real` row only take part in the shuffles.
__device__ inline void decide(const Worklist& work, const Terms& terms, int row, bool real,
                              const Podium& podium) {
    const Real best = warp_min<QUAD>(podium.first);
    const int winner = warp_min<QUAD>(podium.first > best ? 0x7fffffff : podium.first_center);
    const bool holds_winner = podium.first_center == winner && !(podium.first > best);
    const Real runner_up = warp_min<QUAD>(holds_winner ? podium.second : podium.first);
    const Real unlisted = warp_min<QUAD>(podium.third);
    if (!real) return;

    const Real norm = terms.norms[row], norm_error = norm * terms.norm_error;
    const Real error =
        terms.reaches[row] * terms.bias_and_slope[2LL * winner + 1] + terms.slacks[winner];
    const Real doubt = best + 2 * (error + norm_error);  // scores above it are certainly farther
    const int member = lane() % QUAD;
    if (runner_up > doubt) {
        if (member == 0) settle(work, row, winner, norm + doubt, norm - norm_error + runner_up);
        return;
    }
    int* shortlist = work.shortlists + (i64)row * SHORTLIST + 2 * member;
    shortlist[0] = podium.first > doubt ? -1 : podium.first_center;
    shortlist[1] = podium.second > doubt ? -1 : podium.second_center;
    if (member == 0) send_to_recheck(work, row, unlisted > doubt);
}
