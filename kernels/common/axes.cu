// The screen on the leading axes is screen_tensor.cu on the narrow rows that this file makes.
// docs/cuda.md ("The leading axes") has its bound.
#include "common/reference.cuh"
#include "common/worklist.cuh"

constexpr int NARROW = 2 * WARP, WARP_ROWS = 8;

// Writes each centred and scaled row's coordinates on NARROW - 1 axes, and then the length of the
// rest, rounded up. `axes` is [column, NARROW], and its last axis is zero. Each lane has two axes.
extern "C" __global__ void project_rows(Rows rows, const double* origin, const double* scale,
                                        const float* __restrict__ axes, float inflation,
                                        float* narrow) {
    for (i64 first = warp_index() * WARP_ROWS; first < rows.count;
         first += warp_count() * WARP_ROWS) {
        float heads[WARP_ROWS][2] = {}, norms[WARP_ROWS] = {};
        for (int start = 0; start < rows.width; start += WARP) {
            const int own = min(start + lane(), rows.width - 1);
            float values[WARP_ROWS];
#pragma unroll
            for (int i = 0; i < WARP_ROWS; ++i) {
                values[i] = (widen(row_of(rows, min(first + i, rows.count - 1LL)).values[own]) -
                             origin[own]) *
                            *scale;
                norms[i] += own == start + lane() ? values[i] * values[i] : 0;
            }
            for (int column = start; column < min(start + WARP, rows.width); ++column) {
                const float* line = axes + column * NARROW + lane();
#pragma unroll
                for (int i = 0; i < WARP_ROWS; ++i) {
                    const float value = __shfl_sync(ALL_LANES, values[i], column - start);
                    heads[i][0] += value * line[0], heads[i][1] += value * line[WARP];
                }
            }
        }
#pragma unroll
        for (int i = 0; i < WARP_ROWS; ++i) {
            const float rest = warp_sum(norms[i] * inflation - heads[i][0] * heads[i][0] -
                                        heads[i][1] * heads[i][1]);
            if (first + i >= rows.count) continue;
            float* target = narrow + (first + i) * NARROW + lane();
            target[0] = heads[i][0];
            target[WARP] = lane() < WARP - 1 ? heads[i][1] : sqrt(rest + 0x1p-106f);
        }
    }
}

// The axes give only lower bounds. So before they label the rows, this sets each one's margin to an
// upper bound on scale^2 * its squared distance to the centre that it has. One warp per row.
extern "C" __global__ void bound_own(Worklist work, Rows rows, const Real* centers,
                                     Real tolerance) {
    if (*work.halted || work.counters[COARSE_RESTING]) return;
    const Selection selected = active_rows(work, {0, work.count});
    for (i64 place = warp_index(); place < selected.count; place += warp_count()) {
        const int row = selected[place];
        const Real* center = centers + (i64)work.labels[row] * rows.width;
        const Real sum = warp_sum(estimate(row_of(rows, row), center, lane(), WARP));
        const double upper = estimate_limit(sum, tolerance) * square(*work.scale);
        if (lane() == 0) work.margins[row] = upper * (1 + OUTWARD) + 0x1p-100;
    }
}
