// The E-step after the screen. A warp finds a row's exact level in each component that the screen's
// bounds leave, and shares the row out among them. The variant defines SHAPE.
#include "mixture/elementary.cuh"
#include "mixture/mixture.cuh"

constexpr double FARTHEST = 1e250;

struct Components {
    const double* means;
    const double* factors;
    const double* log_peaks;
    int count;
};

struct Screened {
    const float* squares;  // [row, component]
    const float* norms;
    const float* terms;
    float tolerance;
};

// [row, slot]. Lane i alone writes and reads the slots i, i + 32 and so on.
struct Candidates {
    int* components;
    double* levels;
};

struct Posterior {
    int* labels;
    double* probabilities;
    double* log_densities;
    double* shares;  // [row, component], from zeros; or null
};

// Every lane gets it.
__device__ inline double level_of(const Row& row, const Components& components, int component) {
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

// Of a level: the lower bound for a `side` of -1, and the upper for 1. NaN bounds nothing.
__device__ inline float bound_of(const Screened& screened, i64 row, int k, int component,
                                 int side) {
    const float* terms = screened.terms + place_in_groups(component, 3);
    const float margin = terms[GROUP] + terms[2 * GROUP] * screened.norms[row];
    float square = screened.squares[row * k + component];
    if (side > 0 && square > 0x1p126f) square = 0x1p126f;  // it may have overflowed
    return terms[0] + side * margin - square * (0.5f - side * 0.5f * screened.tolerance);
}

// `members.counts` may be null.
extern "C" __global__ void share_rows(Rows rows, Components components, Screened screened,
                                      Candidates candidates, Posterior posterior, Members members) {
    const int k = components.count;
    for (i64 row = warp_index(); row < rows.count; row += warp_count()) {
        float floor = -infinity();
        for (int component = lane(); component < k; component += WARP) {
            floor = max(floor, bound_of(screened, row, k, component, -1));
        }
        const float threshold = warp_max(floor) - (float)CUTOFF;

        int* listed = candidates.components + row * k;
        double* levels = candidates.levels + row * k;
        int count = 0, label = 0;
        double highest = -infinity();
        for (int first = 0; first < k; first += WARP) {
            const int own = first + lane();
            const bool stays = own < k && !(bound_of(screened, row, k, own, 1) <= threshold);
            for (u32 lanes = __ballot_sync(ALL_LANES, stays); lanes; lanes &= lanes - 1, ++count) {
                const int component = first + __ffs(lanes) - 1;
                const double level = level_of(row_of(rows, row), components, component);
                if (level > highest) highest = level, label = component;
                if (lane() == count % WARP) listed[count] = component, levels[count] = level;
            }
        }

        u64 whole = 0;
        for (int slot = lane(); slot < count; slot += WARP) {
            whole += odds_of(add(levels[slot], -highest));
        }
        const double total = warp_sum(whole);
        for (int slot = lane(); slot < count; slot += WARP) {
            const double share = (double)odds_of(add(levels[slot], -highest)) / total;
            if (posterior.shares) posterior.shares[row * k + listed[slot]] = share;
            if (members.counts && share > 0) enrol(members, listed[slot], row, share);
        }
        if (lane() == 0) {
            posterior.labels[row] = label;
            posterior.probabilities[row] = CERTAIN / total;
            posterior.log_densities[row] = add(highest, log_of(multiply(total, 1 / CERTAIN)));
        }
    }
}
