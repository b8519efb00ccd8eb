// The fused tensor-core screen. A block holds a tile of rows while tiles of centres stream past,
// CHUNK columns at a time through a ring of STAGES buffers. Each warp owns WARP_ROWS of the rows
// against every centre, so the running best three stay in registers and no distance is stored.
// The variant defines Stored (Half or u8), WARPS, WARP_ROWS, TILE_CENTERS, CHUNK and STAGES.
#include "scores.cuh"

constexpr int BLOCK_THREADS = WARPS * WARP;
constexpr int TILE_ROWS = WARPS * WARP_ROWS;
constexpr int STRIPS = WARP_ROWS / 16;                   // an mma covers 16 rows ...
constexpr int PANES = TILE_CENTERS / 8;                  // ... and 8 centres
constexpr int ROW_PIECES = CHUNK * sizeof(Stored) / 16;  // a piece is 16 bytes
constexpr int CENTER_PIECES = CHUNK * sizeof(Half) / 16;
constexpr int ROW_COPIES = TILE_ROWS * ROW_PIECES / BLOCK_THREADS;
constexpr u32 SEAT_MASK = 31;  // a score's lowest bits say which of the lane's centres it is

static_assert(CENTER_PIECES == 8, "the swizzle assumes a chunk of 128 bytes");
static_assert(WARP_ROWS % 16 == 0 && TILE_CENTERS % 16 == 0, "tiles are whole ldmatrix loads");
static_assert(2 * PANES <= SEAT_MASK + 1, "a lane's centres in a tile must fit the seat bits");
static_assert(STAGES >= 2, "one buffer is filled while another is multiplied");

// Where a piece lies in its buffer: the same piece of eight rows in turn covers all 32 banks.
template <int PIECES>
__device__ inline int swizzled(int row, int piece) {
    return row * PIECES + (piece ^ (row * PIECES / 8 % PIECES));
}

// 0x64 above a byte is the half 1024 + byte.
__device__ inline u32 bytes_to_halves(u32 bytes, u32 selector) {
    return subtract_half_pairs(__byte_perm(bytes, 0x64646464, selector), 0x64006400);
}

// The 16 x 16 operand at `first_row` and the chunk's columns 16 * depth and on.
__device__ inline void load_strip(u32 (&a)[4], const uint4* buffer, int first_row, int depth) {
    const int row = first_row + lane() % 16;
    if constexpr (sizeof(Stored) == 2) {
        load_matrices(a, buffer + swizzled<ROW_PIECES>(row, 2 * depth + lane() / 16));
    } else {
        u32 bytes[2];
        load_matrices(bytes, buffer + swizzled<ROW_PIECES>(row, depth));
#pragma unroll
        for (int i = 0; i < 4; ++i) a[i] = bytes_to_halves(bytes[i % 2], i < 2 ? 0x4140 : 0x4342);
    }
}

__device__ inline void multiply_chunk(float (&products)[STRIPS][PANES][4], const uint4* rows,
                                      const uint4* centers) {
#pragma unroll
    for (int depth = 0; depth < CHUNK / 16; ++depth) {
        u32 a[STRIPS][4];
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip) {
            load_strip(a[strip], rows, threadIdx.x / WARP * WARP_ROWS + 16 * strip, depth);
        }
#pragma unroll
        for (int pane = 0; pane < PANES; pane += 2) {
            const int center = 8 * (pane + lane() / 16) + lane() % 8;
            u32 b[4];
            load_matrices(b, centers + swizzled<CENTER_PIECES>(center, 2 * depth + lane() / 8 % 2));
#pragma unroll
            for (int strip = 0; strip < STRIPS; ++strip) {
                multiply_add(products[strip][pane], a[strip], b[0], b[1]);
                multiply_add(products[strip][pane + 1], a[strip], b[2], b[3]);
            }
        }
    }
}

// Five instructions and no branch, since the score carries its own seat.
__device__ inline void admit(Podium& podium, float score, u32 seat) {
    const float key = __uint_as_float((__float_as_uint(score) & ~SEAT_MASK) | seat);
    const float beaten = max_unflushed(podium.first, key);
    podium.first = min_unflushed(podium.first, key);
    podium.third = min_unflushed(podium.third, max_unflushed(podium.second, beaten));
    podium.second = min_unflushed(podium.second, beaten);
}

// A key that is new since `before` belongs to this tile.
__device__ inline void name_centers(Podium& podium, const Podium& before, int lane_first_center) {
    const u32 first = __float_as_uint(podium.first), second = __float_as_uint(podium.second);
    const auto center_of = [&](u32 key) {
        return lane_first_center + (key & SEAT_MASK) / 2 * 8 + key % 2;
    };
    const bool new_first = first != __float_as_uint(before.first);
    if (new_first) podium.first_center = center_of(first);
    if (new_first && second == __float_as_uint(before.first)) {
        podium.second_center = before.first_center;
    } else if (second != __float_as_uint(before.second)) {
        podium.second_center = center_of(second);
    }
}

__device__ inline void rank_tile(Podium (&podiums)[2 * STRIPS], const float (&reaches)[2 * STRIPS],
                                 const float (&products)[STRIPS][PANES][4], const Terms& terms,
                                 int tile) {
    const int first_center = tile * TILE_CENTERS + lane() % QUAD * 2;
    Podium before[2 * STRIPS];
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; ++i) before[i] = podiums[i];
#pragma unroll
    for (int pane = 0; pane < PANES; ++pane) {
        const float4 pair =
            *(const float4*)(terms.bias_and_slope + 2LL * (first_center + 8 * pane));
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; ++i) {
            const float (&c)[4] = products[i / 2][pane];
            const float even = fmaf(-reaches[i], pair.y, pair.x),
                        odd = fmaf(-reaches[i], pair.w, pair.z);
            admit(podiums[i], fmaf(terms.product_scale, c[i % 2 * 2], even), 2 * pane);
            admit(podiums[i], fmaf(terms.product_scale, c[i % 2 * 2 + 1], odd), 2 * pane + 1);
        }
    }
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; ++i) name_centers(podiums[i], before[i], first_center);
}

// `rows` is [row, row_pieces] pieces and `centers` is [tiles * TILE_CENTERS, chunks * CHUNK].
// Shared memory holds the rows' numbers, STAGES centre buffers and min(chunks, STAGES) row buffers.
// Naming the blocks for each processor keeps the compiler from spilling to fit more.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 2)
    screen_tensor(const i64* halted, Worklist work, Terms terms, const Stored* rows, int row_pieces,
                  const Half* centers, int tiles, int chunks) {
    if (*halted) return;
    const Selection selection(work);
    const i64 first_place = (i64)blockIdx.x * TILE_ROWS;
    if (first_place >= selection.count) return;

    // Rows that fit the ring whole are fetched once, and stay for every tile.
    const bool rows_stay = chunks <= STAGES;
    const auto center_buffer = [&](int stage) {
        return dynamic_shared() + TILE_ROWS / 4 + stage * TILE_CENTERS * CENTER_PIECES;
    };
    const auto row_buffer = [&](int stage, int chunk) {
        return center_buffer(STAGES) + (rows_stay ? chunk : stage) * TILE_ROWS * ROW_PIECES;
    };
    const auto copied_row = [&](int copy) {
        return (copy * BLOCK_THREADS + threadIdx.x) / ROW_PIECES;
    };
    int* sources = (int*)dynamic_shared();
    for (int row = threadIdx.x; row < TILE_ROWS; row += BLOCK_THREADS) {
        sources[row] = selection[first_place + row];
    }
    __syncthreads();  // every thread copies parts of several rows

    int next_tile = 0, next_chunk = 0;
    const auto fetch_next = [&](int stage) {
        if (next_tile < tiles && (next_tile == 0 || !rows_stay)) {
            const int piece = threadIdx.x % ROW_PIECES, along = next_chunk * ROW_PIECES + piece;
#pragma unroll
            for (int copy = 0; copy < ROW_COPIES; ++copy) {
                const uint4* row = (const uint4*)rows + (i64)sources[copied_row(copy)] * row_pieces;
                copy_async(
                    row_buffer(stage, next_chunk) + swizzled<ROW_PIECES>(copied_row(copy), piece),
                    row + min(along, row_pieces - 1), along < row_pieces);
            }
        }
        if (next_tile < tiles) {
            const int piece = threadIdx.x % CENTER_PIECES;
#pragma unroll
            for (int first = 0; first < TILE_CENTERS; first += BLOCK_THREADS / CENTER_PIECES) {
                const int center = first + threadIdx.x / CENTER_PIECES;
                const i64 chunk = (i64)(next_tile * TILE_CENTERS + center) * chunks + next_chunk;
                if (center >= TILE_CENTERS) continue;
                copy_async(center_buffer(stage) + swizzled<CENTER_PIECES>(center, piece),
                           (const uint4*)centers + chunk * CENTER_PIECES + piece, true);
            }
            if (++next_chunk == chunks) next_chunk = 0, ++next_tile;
        }
        commit_copies();  // even when empty, so that the waits count alike to the end
    };
#pragma unroll
    for (int stage = 0; stage < STAGES - 1; ++stage) fetch_next(stage);

    const int own_row = threadIdx.x / WARP * WARP_ROWS + lane() / QUAD;
    Podium podiums[2 * STRIPS];
    float reaches[2 * STRIPS];
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; ++i) reaches[i] = terms.reaches[sources[own_row + 8 * i]];

    for (int tile = 0, stage = 0; tile < tiles; ++tile) {
        float products[STRIPS][PANES][4] = {};
        for (int chunk = 0; chunk < chunks; ++chunk, stage = (stage + 1) % STAGES) {
            wait_for_copies<STAGES - 2>();
            __syncthreads();  // this stage has landed for all, and all have left the one before
            fetch_next((stage + STAGES - 1) % STAGES);
            multiply_chunk(products, row_buffer(stage, chunk), center_buffer(stage));
        }
        rank_tile(podiums, reaches, products, terms, tile);
    }
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; ++i) {
        const int row = own_row + 8 * i;
        decide(work, terms, sources[row], first_place + row < selection.count, podiums[i]);
    }
}
