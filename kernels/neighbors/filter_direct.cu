// A filter (step 2 of candidates.cuh) for dense rows, which sums the differences in Real. Unlike a
// dot product, this does not cancel, so it stays precise far from the origin. Parameter: THREADS.
#include "neighbors/candidates.cuh"
#include "neighbors/queries.cuh"

// A block takes one tile of queries x targets at a time, and stages it in shared memory CHUNK
// columns at a time.
constexpr int WARP_QUERIES = 8, LANE_ROWS = 4, CHUNK = 16;
constexpr int TILE_QUERIES = THREADS / WARP * WARP_QUERIES, TILE_ROWS = LANE_ROWS * WARP;

// Gathers the rows chosen[first], chosen[first + 1], ... A partial tile repeats the last row, and
// columns past `width` are zero.
template <int SIZE, int PITCH, class T>
__device__ inline void load_chunk(Real (&tile)[SIZE][PITCH], const T* values, int width,
                                  const int* chosen, int first, int count, int first_column) {
    const int own = threadIdx.x % CHUNK, column = first_column + own;
#pragma unroll
    for (int step = 0; step < SIZE; step += THREADS / CHUNK) {
        const int i = step + threadIdx.x / CHUNK;
        const i64 row = chosen[min(first + i, count - 1)];
        tile[i][own] = column < width ? as_real(values[row * width + column]) : 0;
    }
}

// Without the second launch bound, ptxas spills the float64 sums on sm_120 to fit two blocks per
// SM.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    filter_direct(Rows rows, Queries queries, const int* targets, int target_count,
                  Candidates candidates, int count, Real tolerance) {
    __shared__ Real row_tile[TILE_ROWS][CHUNK + 1];  // padded, so that lanes read different banks
    __shared__ Real query_tile[TILE_QUERIES][CHUNK];
    const int own_query = threadIdx.x / WARP * WARP_QUERIES;
    const int row_tiles = (target_count - 1) / TILE_ROWS + 1;
    const int tiles = ((count - 1) / TILE_QUERIES + 1) * row_tiles;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        const int first_query = tile / row_tiles * TILE_QUERIES;
        const int first_row = tile % row_tiles * TILE_ROWS;
        Real sums[WARP_QUERIES][LANE_ROWS] = {};
        for (int first = 0; first < rows.width; first += CHUNK) {
            load_chunk(row_tile, rows.values, rows.width, targets, first_row, target_count, first);
            load_chunk(query_tile, queries.values, rows.width, candidates.listed, first_query,
                       count, first);
            __syncthreads();  // both tiles are loaded
#pragma unroll 4
            for (int column = 0; column < CHUNK; ++column) {
#pragma unroll
                for (int i = 0; i < WARP_QUERIES * LANE_ROWS; ++i) {
                    const int query = i / LANE_ROWS, word = i % LANE_ROWS;
                    sums[query][word] += estimate_term(row_tile[word * WARP + lane()][column] -
                                                       query_tile[own_query + query][column]);
                }
            }
            __syncthreads();  // before the next chunk overwrites them
        }
#pragma unroll
        for (int i = 0; i < WARP_QUERIES; ++i) {
            const int index = first_query + own_query + i;
            const i64 query = candidates.listed[min(index, count - 1)];
            const Real limit = estimate_limit(candidates.limits[query], tolerance);
#pragma unroll
            for (int word = 0; word < LANE_ROWS; ++word) {
                const u32 bits = __ballot_sync(ALL_LANES, sums[i][word] <= limit);
                if (lane() == word && index < count) {
                    candidates.bits[query * candidates.words + first_row / WARP + word] = bits;
                }
            }
        }
    }
}
