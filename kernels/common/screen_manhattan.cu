// The screen for Manhattan distance. It sums |x - c| in Real, which has only a relative error.
//
// It is tiled like a matrix product. A block of TILE_ROWS threads takes TILE_ROWS rows, and stages
// rows and centres in shared memory CHUNK columns at a time. Each thread accumulates PATCH x PATCH
// distances in registers, and keeps only each row's two smallest. Parameter: TILE_ROWS.
#include "common/reference.cuh"
#include "common/worklist.cuh"

constexpr int PATCH = 4, CHUNK = 16;
constexpr int TILE_CENTERS = PATCH * PATCH;  // PATCH adjacent lanes have the same rows
constexpr int ROW_STRIDE = TILE_ROWS / PATCH;

// Pads with zeros past the last row or column. The odd pitch avoids bank conflicts when lanes read
// one column of different rows.
template <int COUNT, class T>
__device__ inline void load_chunk(Real (&tile)[COUNT][CHUNK + 1], const T* values, i64 first_row,
                                  int rows, int first_column, int width) {
    const int column = first_column + threadIdx.x % CHUNK;
#pragma unroll
    for (int i = 0; i < COUNT; i += TILE_ROWS / CHUNK) {
        const int row = i + threadIdx.x / CHUNK;
        const bool real = first_row + row < rows && column < width;
        tile[row][threadIdx.x % CHUNK] =
            real ? as_real(values[(first_row + row) * width + column]) : 0;
    }
}

extern "C" __global__ void __launch_bounds__(TILE_ROWS, 2)
    screen_manhattan(Worklist work, Rows rows, Centers centers, Real tolerance) {
    const i64 first_row = (i64)blockIdx.x * TILE_ROWS;
    if (SPARSE) {  // an estimate would cost as much as the reference distance
        const i64 row = first_row + threadIdx.x;
        if (row < rows.count) send_to_recheck(work, row, centers.count);
        return;
    }
    __shared__ Real row_tile[TILE_ROWS][CHUNK + 1], center_tile[TILE_CENTERS][CHUNK + 1];
    const int own_row = threadIdx.x / PATCH, member = threadIdx.x % PATCH;
    Real best[PATCH], second[PATCH];
    int winners[PATCH] = {};
#pragma unroll
    for (int i = 0; i < PATCH; ++i) best[i] = second[i] = infinity();

    for (int first_center = 0; first_center < centers.count; first_center += TILE_CENTERS) {
        Real sums[PATCH][PATCH] = {};
        for (int first_column = 0; first_column < rows.width; first_column += CHUNK) {
            load_chunk(row_tile, rows.values, first_row, rows.count, first_column, rows.width);
            load_chunk(center_tile, centers.values, first_center, centers.count, first_column,
                       rows.width);
            __syncthreads();  // both tiles are loaded
#pragma unroll 4
            for (int column = 0; column < CHUNK; ++column) {
#pragma unroll
                for (int i = 0; i < PATCH * PATCH; ++i) {
                    sums[i / PATCH][i % PATCH] +=
                        fabs(row_tile[own_row + i / PATCH * ROW_STRIDE][column] -
                             center_tile[member + i % PATCH * PATCH][column]);
                }
            }
            __syncthreads();  // before the next chunk overwrites them
        }
#pragma unroll
        for (int i = 0; i < PATCH * PATCH; ++i) {
            const int row = i / PATCH, center = first_center + member + i % PATCH * PATCH;
            const Real distance = center < centers.count ? sums[row][i % PATCH] : Real(infinity());
            if (distance < best[row]) winners[row] = center;
            second[row] = min(second[row], max(best[row], distance));
            best[row] = min(best[row], distance);
        }
    }
#pragma unroll
    for (int i = 0; i < PATCH; ++i) {
        const Real least = warp_min<PATCH>(best[i]);
        const int winner = warp_min<PATCH>(best[i] > least ? 0x7fffffff : winners[i]);
        const bool holds_winner = winners[i] == winner && !(best[i] > least);
        const Real runner_up = warp_min<PATCH>(holds_winner ? second[i] : best[i]);
        const i64 row = first_row + own_row + i * ROW_STRIDE;
        if (member != 0 || row >= rows.count) continue;
        if (runner_up > estimate_limit(least, tolerance)) {
            work.labels[row] = winner;
        } else {
            send_to_recheck(work, row, centers.count);
        }
    }
}
