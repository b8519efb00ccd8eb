// Fills the table of pair_table.cuh, for each row in [first, end) paired with every later row.
//
// Parameter: TILE_ROWS.
#include "common/reference.cuh"
#include "hierarchy/pair_table.cuh"

constexpr int TILE_COLUMNS = WARP / TILE_ROWS;

// Does 32 warp_sums at once: lane i ends with the warp's total of sums[i], in its sums[0]. At each
// step a lane keeps half of its values and sends the other half to its partner, so this takes 31
// shuffles instead of 160. The additions and their order are those of warp_sum.
template <int HALF = WARP / 2>
__device__ inline void fold_lanes(double (&sums)[WARP]) {
    const bool upper = lane() & HALF;
#pragma unroll
    for (int i = 0; i < HALF; ++i) {
        const double low = sums[i], high = sums[i + HALF];
        sums[i] = add(upper ? high : low, __shfl_xor_sync(ALL_LANES, upper ? low : high, HALF));
    }
    if constexpr (HALF > 1) fold_lanes<HALF / 2>(sums);
}

// A warp computes the reference distances of a tile of 32 pairs, TILE_ROWS x TILE_COLUMNS. Lane i
// sums the columns i, i + 32, ... of every pair. Consecutive warps take the same later rows, which
// therefore stay in the cache. A partial tile repeats the last row.
//
// Each distance's bit pattern is rounded to a multiple of `unit`, a power of two. That drops the
// same low bits as the CPU does (DROPPED_BITS in gpukm/backends/protocol/hierarchy.py).
extern "C" __global__ void fill_distances(Table table, Rows rows, int first, int end, int measure,
                                          i64 unit) {
    const int down = (end - first + TILE_ROWS - 1) / TILE_ROWS;
    const i64 across = (rows.count - first + TILE_COLUMNS - 1) / TILE_COLUMNS;
    for (i64 tile = warp_index(); tile < down * across; tile += warp_count()) {
        const int top = first + tile % down * TILE_ROWS, left = first + tile / down * TILE_COLUMNS;
        if (left + TILE_COLUMNS <= top) continue;
        double sums[WARP] = {};
        for (int column = lane(); column < rows.width; column += WARP) {
            const auto value = [&](int row) {
                return widen(row_of(rows, min(row, rows.count - 1)).values[column]);
            };
            double own[TILE_ROWS];
#pragma unroll
            for (int i = 0; i < TILE_ROWS; ++i) own[i] = value(top + i);
#pragma unroll
            for (int j = 0; j < TILE_COLUMNS; ++j) {
                const double other = value(left + j);
#pragma unroll
                for (int i = 0; i < TILE_ROWS; ++i)
                    sums[i * TILE_COLUMNS + j] =
                        add(sums[i * TILE_COLUMNS + j], term_of(own[i] - other));
            }
        }
        fold_lanes(sums);
        const int low = top + lane() / TILE_COLUMNS, high = left + lane() % TILE_COLUMNS;
        const double sum = __longlong_as_double((__double_as_longlong(sums[0]) + unit / 2) & -unit);
        if (low < end && low < high && high < rows.count)
            start_total(table, low, high, finished(sum, measure));
    }
}

// The same for metric="precomputed", where `rows` is the distance matrix. One warp per row.
extern "C" __global__ void fill_given(Table table, Rows rows, int first, int end) {
    for (i64 low = first + warp_index(); low < end; low += warp_count()) {
        for (int high = low + 1 + lane(); high < rows.count; high += WARP) {
            const double given = widen(row_of(rows, low).values[high]);
            start_total(table, low, high, table.linkage == WARD ? square(given) : given);
        }
    }
}
