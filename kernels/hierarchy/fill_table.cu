// Fills the table of pair_table.cuh, for each row in [first, end) paired with every later row.
//
// Parameter: TILE_ROWS.
#include "common/pair_tile.cuh"
#include "hierarchy/pair_table.cuh"

// A warp takes a tile of pairs. Consecutive warps take the same later rows, which therefore stay in
// the cache.
//
// Rounding to `unit` drops the same low bits as the CPU does (DROPPED_BITS in
// gpukm/backends/protocol/hierarchy.py).
extern "C" __global__ void fill_distances(Table table, Rows rows, int first, int end, int measure,
                                          i64 unit) {
    const int down = (end - first + TILE_ROWS - 1) / TILE_ROWS;
    const i64 across = (rows.count - first + TILE_COLUMNS - 1) / TILE_COLUMNS;
    for (i64 tile = warp_index(); tile < down * across; tile += warp_count()) {
        const int top = first + tile % down * TILE_ROWS, left = first + tile / down * TILE_COLUMNS;
        if (left + TILE_COLUMNS <= top) continue;
        const double sum = to_fewer_bits(tile_distance(rows, top, rows, left), unit);
        const int low = top + lane() / TILE_COLUMNS, high = left + lane() % TILE_COLUMNS;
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
