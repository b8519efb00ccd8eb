// The second part of the E-step. One warp per row uses the estimates of screen.cu to rule out
// components, computes the exact weighted log-probability of the others, and normalises those into
// responsibilities. gpukm/backends/protocol/mixture.py defines the results. Parameter: SHAPE.
#include "mixture/elementary.cuh"
#include "mixture/mixture.cuh"

constexpr double FARTHEST = 1e250;  // caps a squared distance, so that log-densities stay finite

struct Components {
    const double* means;
    const double* factors;    // scikit-learn's precisions_cholesky_
    const double* log_peaks;  // [component]: log(weight * density at the mean)
    int count;
};

// The output of screen.cu, and the terms of its error bound.
struct Screened {
    const float* squares;  // [row, component]
    const float* norms;
    const float* terms;
    float tolerance;
};

// Scratch memory, [row, slot], for the components that were not ruled out. Only lane i writes and
// reads the slots i, i + 32, ..., so the lanes need no synchronisation.
struct Candidates {
    int* components;
    double* log_probs;
};

struct Posterior {
    int* labels;
    double* probabilities;  // [row]: the largest responsibility
    double* log_densities;
    double* shares;  // [row, component]: the responsibilities, zeroed by the caller; or null
};

// log(weight * density) of one component at a row. Called by a whole warp, and returned to all
// lanes.
__device__ inline double weighted_log_prob(const Row& row, const Components& components,
                                           int component) {
    const i64 d = row.length;
    const double* mean = components.means + component * d;
    const double* factor = components.factors + component * (SHAPE == DIAGONAL ? d
                                                             : SHAPE == FULL   ? d * d
                                                                               : 0);
    double sum = 0;
    for (int a = lane(); a < d; a += WARP) {
        double z = 0;
        for (int b = SHAPE == DIAGONAL ? a : 0; b <= a; ++b) {
            const double entry = factor[SHAPE == DIAGONAL ? a : b * d + a];
            z = add(z, multiply(add(widen(row.values[b]), -mean[b]), entry));
        }
        sum = add(sum, square(z));
    }
    return add(components.log_peaks[component], multiply(-0.5, min(warp_sum(sum), FARTHEST)));
}

// A bound on weighted_log_prob: the lower one if `side` is -1, and the upper one if it is 1. It may
// be NaN, which rules nothing out.
__device__ inline float bound_of(const Screened& screened, i64 row, int k, int component,
                                 int side) {
    const float* terms = screened.terms + place_in_panels(component, 3);
    const float margin = terms[PANEL] + terms[2 * PANEL] * screened.norms[row];
    float square = screened.squares[row * k + component];
    if (side > 0 && square > 0x1p126f) square = 0x1p126f;  // it may have overflowed
    return terms[0] + side * margin - square * (0.5f - side * 0.5f * screened.tolerance);
}

// Also lists each row under its components in `members`, unless members.counts is null.
extern "C" __global__ void responsibilities(Rows rows, Components components, Screened screened,
                                            Candidates candidates, Posterior posterior,
                                            Members members) {
    const int k = components.count;
    for (i64 row = warp_index(); row < rows.count; row += warp_count()) {
        float floor = -infinity();
        for (int component = lane(); component < k; component += WARP) {
            floor = max(floor, bound_of(screened, row, k, component, -1));
        }
        const float threshold = warp_max(floor) - (float)CUTOFF;

        int* listed = candidates.components + row * k;
        double* log_probs = candidates.log_probs + row * k;
        int count = 0, label = 0;
        double highest = -infinity();
        for (int first = 0; first < k; first += WARP) {
            const int own = first + lane();
            const bool stays = own < k && !(bound_of(screened, row, k, own, 1) <= threshold);
            for (u32 lanes = __ballot_sync(ALL_LANES, stays); lanes; lanes &= lanes - 1, ++count) {
                const int component = first + __ffs(lanes) - 1;
                const double log_prob = weighted_log_prob(row_of(rows, row), components, component);
                if (log_prob > highest) highest = log_prob, label = component;
                if (lane() == count % WARP) listed[count] = component, log_probs[count] = log_prob;
            }
        }

        u64 whole = 0;
        for (int slot = lane(); slot < count; slot += WARP) {
            whole += fixed_point_exp(add(log_probs[slot], -highest));
        }
        const double total = warp_sum(whole);
        for (int slot = lane(); slot < count; slot += WARP) {
            const double share = (double)fixed_point_exp(add(log_probs[slot], -highest)) / total;
            if (posterior.shares) posterior.shares[row * k + listed[slot]] = share;
            if (members.counts && share > 0) add_to_list(members, listed[slot], row, share);
        }
        if (lane() == 0) {
            posterior.labels[row] = label;
            posterior.probabilities[row] = FIXED_ONE / total;
            posterior.log_densities[row] = add(highest, log_of(multiply(total, 1 / FIXED_ONE)));
        }
    }
}
