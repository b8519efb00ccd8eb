// The reference distances of a tile of 32 pairs of dense rows, TILE_ROWS x TILE_COLUMNS.
//
// Parameter: TILE_ROWS.
#include "common/reference.cuh"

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
        sums[i] = joined(upper ? high : low, __shfl_xor_sync(ALL_LANES, upper ? low : high, HALF));
    }
    if constexpr (HALF > 1) fold_lanes<HALF / 2>(sums);
}

// Called by a whole warp. Lane i sums the columns i, i + 32, ... of every pair, and is returned the
// distance from row top + i / TILE_COLUMNS of `rows` to row left + i % TILE_COLUMNS of `others`.
// A partial tile repeats the last row.
__device__ inline double tile_distance(const Rows& rows, int top, const Rows& others, int left) {
    double sums[WARP] = {};
    for (int column = lane(); column < rows.width; column += WARP) {
        const auto value = [&](const Rows& from, int row) {
            return widen(row_of(from, min(row, from.count - 1)).values[column]);
        };
        double own[TILE_ROWS];
#pragma unroll
        for (int i = 0; i < TILE_ROWS; ++i) own[i] = value(rows, top + i);
#pragma unroll
        for (int j = 0; j < TILE_COLUMNS; ++j) {
            const double other = value(others, left + j);
#pragma unroll
            for (int i = 0; i < TILE_ROWS; ++i)
                sums[i * TILE_COLUMNS + j] =
                    joined(sums[i * TILE_COLUMNS + j], term_of(own[i] - other));
        }
    }
    fold_lanes(sums);
    return sums[0];
}

// Rounds a distance's bit pattern to a multiple of `unit`, a power of two.
__device__ inline double to_fewer_bits(double distance, i64 unit) {
    return __longlong_as_double((__double_as_longlong(distance) + unit / 2) & -unit);
}
