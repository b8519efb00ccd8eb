// A radius search for k-means++: finds every (centre, row) pair whose reference distance is below
// limits[row].
//
// mark_pairs sets a bit for each such pair in `marks`, and counts the bits in `counts`. Both are
// [centre, row / 32]. The caller takes a prefix sum of the counts, and list_pairs then writes the
// pairs, sorted by centre and row.
//
// Parameters: THREADS and TILE_CENTERS.
#include "common/reference.cuh"

constexpr int WARPS = THREADS / WARP;
constexpr int WARP_CENTERS = TILE_CENTERS / WARPS;
static_assert(TILE_CENTERS % WARPS == 0 && WARP_CENTERS <= 32,
              "a bit for each of a warp's centres");

// Estimates the distances between 32 rows and TILE_CENTERS centres. Called by a whole block: each
// lane has one row, and each warp WARP_CENTERS of the centres. Returns a bitmask of this warp's
// centres that may be within this lane's `limit`. A partial tile repeats the last row or centre.
__device__ static u32 screen_tile(const Rows& rows, const Centers& centers, i64 first_row,
                                  int first_center, Real limit) {
    __shared__ Real row_values[WARP][WARP + 1];  // padded, so that lanes read different banks
    __shared__ Real center_values[TILE_CENTERS][WARP];
    const int warp = threadIdx.x / WARP;
    Real sums[WARP_CENTERS] = {};
    for (int first = 0; first < rows.width; first += WARP) {
        const int column = first + lane();
        __syncthreads();  // the previous columns have been read
        for (int i = warp; i < WARP; i += WARPS) {
            const i64 row = min(first_row + i, (i64)rows.count - 1);
            row_values[i][lane()] =
                column < rows.width ? as_real(rows.values[row * rows.width + column]) : 0;
        }
        for (int i = warp; i < TILE_CENTERS; i += WARPS) {
            const i64 center = min(first_center + i, centers.count - 1);
            center_values[i][lane()] =
                column < rows.width ? centers.values[center * rows.width + column] : 0;
        }
        __syncthreads();  // every warp reads every row
        const int columns = min(WARP, rows.width - first);
#pragma unroll 4
        for (int i = 0; i < columns; ++i) {
            const Real value = row_values[lane()][i];
#pragma unroll
            for (int own = 0; own < WARP_CENTERS; ++own) {
                sums[own] += estimate_term(value - center_values[warp * WARP_CENTERS + own][i]);
            }
        }
    }
    u32 possible = 0;
#pragma unroll
    for (int own = 0; own < WARP_CENTERS; ++own) possible |= u32(!(sums[own] > limit)) << own;
    return possible;
}

// Called by a whole warp.
__device__ inline double pair_distance(const Rows& rows, const Centers& centers, i64 row,
                                       int center) {
    return max(distance_to(rows, row_of(rows, row), centers, center), 0.0);
}

// One block per tile of 32 rows x TILE_CENTERS centres. CSR rows skip the estimate.
extern "C" __global__ void __launch_bounds__(THREADS)
    mark_pairs(Rows rows, Centers centers, const double* limits, Real tolerance, u32* marks,
               int* counts) {
    const i64 runs = (rows.count + WARP - 1) / WARP;
    const i64 tiles = (centers.count + TILE_CENTERS - 1) / TILE_CENTERS;
    for (i64 task = blockIdx.x; task < runs * tiles; task += gridDim.x) {
        const i64 run = task / tiles, first_row = run * WARP;
        const int first_center = task % tiles * TILE_CENTERS;
        const double limit = first_row + lane() < rows.count ? limits[first_row + lane()] : 0;
        u32 possible = ~0u;
        if constexpr (!SPARSE) {
            possible = screen_tile(rows, centers, first_row, first_center,
                                   estimate_limit(limit, tolerance));
        }
        for (int own = 0; own < WARP_CENTERS; ++own) {
            const int center = first_center + threadIdx.x / WARP * WARP_CENTERS + own;
            if (center >= centers.count) break;
            u32 within = 0;
            u32 left = __ballot_sync(ALL_LANES, limit > 0 && possible >> own & 1);
            for (; left; left &= left - 1) {
                const int place = __ffs(left) - 1;
                const double distance = pair_distance(rows, centers, first_row + place, center);
                within |= u32(distance < limits[first_row + place]) << place;
            }
            if (lane() == 0) marks[center * runs + run] = within;
            if (lane() == 0) counts[center * runs + run] = __popc(within);
        }
    }
}

// One warp per 32-bit word of `marks`.
extern "C" __global__ void list_pairs(Rows rows, Centers centers, const u32* marks,
                                      const int* offsets, int* indices, double* distances) {
    const i64 runs = (rows.count + WARP - 1) / WARP;
    for (i64 word = warp_index(); word < runs * centers.count; word += warp_count()) {
        int pair = offsets[word];
        for (u32 left = marks[word]; left; left &= left - 1, ++pair) {
            const i64 row = word % runs * WARP + __ffs(left) - 1;
            const double distance = pair_distance(rows, centers, row, word / runs);
            if (lane() == 0) indices[pair] = row, distances[pair] = distance;
        }
    }
}
