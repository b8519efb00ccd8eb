// The screens that use no tensor cores. For dense rows it sums the differences x - c directly,
// which cannot cancel, and so has only a relative error. For CSR rows it sums over the stored
// values. simt_tile.cuh has the inner loop.
//
// Parameters: TILE_CENTERS, THREADS, Score (which is Real), and those of reducers.cuh.
#include "common/simt_tile.cuh"

constexpr bool COARSE = false, PROJECTED = false;
constexpr int TERMS = 2, RANKED_SLOTS = 16;
#include "common/reducers.cuh"

static_assert(LANE_SLOTS % 4 == 0 && LANE_SLOTS <= SLOTS, "a tile is a group, or the only tile");

// For dense rows; operands.cu does it for CSR. The padding is infinitely far from every row.
extern "C" __global__ void lay_out_centers(Task task, const Real* __restrict__ centers, int count,
                                           int width, i64 size, Real* vectors) {
    if (selection_of(task, {0, 1}).count == 0) return;
    for (i64 place = thread_index(); place < size; place += thread_count()) {
        const int within = place % TILE_CENTERS;
        const i64 line = place / TILE_CENTERS;
        const i64 center = center_at(line / width, within / 16 * 4 + within % 4, within / 4 % QUAD);
        vectors[place] = center < count ? centers[center * width + line % width] : Real(infinity());
    }
}

// One warp per WARP_ROWS rows and `run` groups. Consecutive warps take the same groups, which
// therefore stay in the cache.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    screen_simt(Task task, Window window, Terms terms, Rows rows, const Real* __restrict__ vectors,
                int groups, int run) {
    const Selection selected = selection_of(task, window);
    const int tiles = (max(selected.count, 0) + WARP_ROWS - 1) / WARP_ROWS, member = lane() % QUAD;
    const Real scale = *terms.scale;
    auto reducer = reducer_for(task, terms);
    for (int item = warp_index(); item < tiles * ((groups - 1) / run + 1); item += warp_count()) {
        const int first = item % tiles * WARP_ROWS + lane() / QUAD;
        const int start = item / tiles * run, end = min(start + run, groups);
        Row own[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            own[i] = row_of(rows, selected[first + i * QUADS]);
            reducer.begin_row(i, selected[first + i * QUADS], first + i * QUADS < selected.count);
        }
        const Real reach = DIRECT ? 0 : terms.reaches[selected[first]];
        for (int group = start; group < end; ++group) {
            const Real* tile = vectors + (i64)group * rows.width * TILE_CENTERS;
            Real sums[THREAD_ROWS][LANE_SLOTS] = {};
            add_terms(own, tile, scale, sums);
            reducer.add_group(group, [&](int i, int slot) {
                if (DIRECT) return sums[i][slot];
                const Real* center = terms.centers + TERMS * (i64)center_at(group, slot, member);
                return center[0] - reach * center[1] + (MANHATTAN ? 1 : -2 * scale) * sums[i][slot];
            });
        }
        reducer.end_run(end - 1);
    }
}
