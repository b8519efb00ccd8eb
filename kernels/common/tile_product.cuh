// rows x centres^T on tensor cores, a tile at a time, with no product ever stored: an `Epilogue`
// gets each tile's products in registers, and asks its own question of them.
//
// A block has one producer warpgroup and two consumers, and takes TILE_ROWS rows at a time. For
// each tile of centres, the producer copies chunks of columns into a ring of STAGES buffers, and
// each consumer multiplies its half of the rows by them. Rows whose chunks all fit are copied once
// and stay for every tile. A stage's `full` barrier says that its copies have landed, and its
// `empty` barrier that every consumer warp has read them.
//
// The variant defines Factor (Half or i8), Stored (the rows' type: Factor, or u8 to be read as
// Half), STRIPS, TILE_CENTERS, STAGES, TERMS, and WGMMA: whether to use sm_90a's instructions.
#include "common/swizzle.cuh"
#include "common/worklist.cuh"

constexpr int WARPGROUP = 4 * WARP, CONSUMERS = 2;
constexpr int BLOCK_THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int STRIP_ROWS = 64;  // a consumer multiplies STRIPS strips, 16 rows of each to a warp
constexpr int TILE_ROWS = CONSUMERS * STRIPS * STRIP_ROWS;
constexpr int THREAD_ROWS = 2 * STRIPS;
constexpr int FRAGMENTS = TILE_CENTERS / 8;

constexpr int ROW_PIECES = CENTER_PIECES * sizeof(Stored) / sizeof(Factor);
constexpr int STAGE_PIECES = TILE_CENTERS * CENTER_PIECES;
constexpr int TERM_PIECES = TILE_CENTERS * TERMS / 4;
constexpr int TERM_BUFFERS = STAGES + 1;  // the epilogue reads its terms after freeing its stage
constexpr int DEPTHS = 4;                 // instructions to a chunk, each 32 bytes deep
constexpr int LEAD = STAGES < 4 ? STAGES - 2 : 2;  // chunks by which one consumer leads the other

static_assert(TILE_CENTERS % 16 == 0, "one ldmatrix loads 16 centres");
static_assert(!WGMMA || ROW_PIECES == CENTER_PIECES, "wgmma cannot convert the rows");
static_assert(WGMMA || STRIPS == 1, "only setmaxnreg makes room for two strips' registers");
static_assert(STAGES >= 2, "a consumer frees a stage only after it has begun the next");

__device__ float sum_of(Half);
__device__ int sum_of(i8);
using Sum = decltype(sum_of(Factor()));
using Products = Sum[STRIPS][FRAGMENTS][4];  // laid out as in multiply_add

struct Operands {
    const Stored* rows;     // [row, row_pieces] pieces
    const Factor* centers;  // [tile, chunk, STAGE_PIECES] pieces, swizzled already
    const float* terms;     // [centre, TERMS], for the epilogue
    int row_pieces;
    int tiles;
    int chunks;
    int row_buffers;  // at least STAGES, so that a free stage implies a free row buffer
};

// planning.py sizes the launch to match. Buffers start at multiples of 1,024 bytes, as wgmma needs.
struct alignas(1024) Shared {
    uint4 centers[STAGES][STAGE_PIECES];
    uint4 terms[TERM_BUFFERS][TERM_PIECES];
    u64 full[STAGES], empty[STAGES], turns[CONSUMERS];

    __device__ uint4* rows(int buffer) {
        return (uint4*)(this + 1) + buffer * TILE_ROWS * ROW_PIECES;
    }
};

// Where a warpgroup is in the rings. The producer and the consumers go round them alike.
struct Cursor {
    int stage = 0, term_buffer = 0, first_row_buffer = 0;
    u32 parity = 0;

    __device__ static int next(int place, int count) { return place + 1 == count ? 0 : place + 1; }

    __device__ void next_stage() {
        stage = next(stage, STAGES);
        parity ^= stage == 0;
    }
};

// Rows that stay are copied with the first tile, and their buffers are left after the last.
__device__ inline bool rows_stay(const Operands& operands) {
    return operands.chunks <= operands.row_buffers;
}

__device__ inline void end_tile(Cursor& at, const Operands& operands, int tile, int row_buffer) {
    at.term_buffer = Cursor::next(at.term_buffer, TERM_BUFFERS);
    if (!rows_stay(operands) || tile + 1 == operands.tiles) at.first_row_buffer = row_buffer;
}

template <int PIECES>
__device__ inline void copy_pieces(uint4* target, const uint4* source, u64* full) {
    if constexpr (WGMMA) {
        if (threadIdx.x == 0) copy_bulk(target, source, 16 * PIECES, full);
    } else {
#pragma unroll
        for (int first = 0; first < PIECES; first += WARPGROUP) {
            const int piece = first + threadIdx.x;
            if (piece < PIECES) copy_async(target + piece, source + piece, true);
        }
    }
}

// The block's first warpgroup. A thread copies one piece of every STRIDE-th row.
__device__ inline void produce(Shared& shared, const Operands& operands,
                               const Selection& selected) {
    constexpr int STRIDE = WARPGROUP / ROW_PIECES, COPIES = TILE_ROWS / STRIDE;
    const int own_row = threadIdx.x / ROW_PIECES, piece = threadIdx.x % ROW_PIECES;
    Cursor at;
    for (int first = blockIdx.x * TILE_ROWS; first < selected.count;
         first += gridDim.x * TILE_ROWS) {
        int rows[STRIPS];  // the threads that copy the same rows each hold some of their indices
#pragma unroll
        for (int i = 0; i < STRIPS; ++i) {
            rows[i] = selected[first + own_row + (i * ROW_PIECES + piece) * STRIDE];
        }
        const uint4* centers = (const uint4*)operands.centers;
        for (int tile = 0; tile < operands.tiles; ++tile) {
            int row_buffer = at.first_row_buffer;
            for (int chunk = 0; chunk < operands.chunks; ++chunk, centers += STAGE_PIECES) {
                u64* full = shared.full + at.stage;
                wait_for_phase(shared.empty + at.stage, at.parity ^ 1);
                copy_pieces<STAGE_PIECES>(shared.centers[at.stage], centers, full);
                if (chunk == 0) {
                    const uint4* terms = (const uint4*)operands.terms + (i64)tile * TERM_PIECES;
                    copy_pieces<TERM_PIECES>(shared.terms[at.term_buffer], terms, full);
                }
                if (tile == 0 || !rows_stay(operands)) {
                    const int along = chunk * ROW_PIECES + piece, pitch = operands.row_pieces;
                    const uint4* source = (const uint4*)operands.rows + min(along, pitch - 1);
                    uint4* target = shared.rows(row_buffer) + swizzled<ROW_PIECES>(own_row, piece);
#pragma unroll
                    for (int i = 0; i < COPIES; ++i) {
                        const int holder = lane() - piece + i % ROW_PIECES;
                        const i64 row = __shfl_sync(ALL_LANES, rows[i / ROW_PIECES], holder);
                        copy_async(target + i * WARPGROUP, source + row * pitch, along < pitch);
                    }
                }
                arrive_after_copies(full);
                at.next_stage();
                row_buffer = Cursor::next(row_buffer, operands.row_buffers);
            }
            end_tile(at, operands, tile, row_buffer);
        }
    }
    wait_for_copies();  // a thread may not end with copies under way
}

// The shuffle tells the compiler that a warp agrees on it, which wgmma's operands need.
__device__ inline int consumer_index() {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP - 1, 0);
}

// The place in the tile of a consumer thread's i-th row.
__device__ inline int own_row(int i) {
    const int strip = (threadIdx.x / WARPGROUP - 1) * STRIPS + i / 2;
    return strip * STRIP_ROWS + threadIdx.x / WARP % 4 * 16 + i % 2 * 8 + lane() / 4;
}

// 0x64 above a byte is the half 1024 + byte.
__device__ inline u32 bytes_to_halves(u32 bytes, u32 selector) {
    return subtract_half_pairs(__byte_perm(bytes, 0x64646464, selector), 0x64006400);
}

// This warp's 16 rows of a strip, at one depth of the chunk.
__device__ inline void load_rows(u32 (&a)[4], const uint4* strip, int depth) {
    const int row = threadIdx.x / WARP % 4 * 16 + lane() % 16;
    if constexpr (ROW_PIECES == CENTER_PIECES) {
        load_matrices(a, strip + swizzled<ROW_PIECES>(row, 2 * depth + lane() / 16));
    } else {
        u32 bytes[2];
        load_matrices(bytes, strip + swizzled<ROW_PIECES>(row, depth));
#pragma unroll
        for (int i = 0; i < 4; ++i) a[i] = bytes_to_halves(bytes[i % 2], i < 2 ? 0x4140 : 0x4342);
    }
}

__device__ inline void multiply_with_mma(Products& products, const uint4* rows,
                                         const uint4* centers) {
#pragma unroll(FRAGMENTS > 8 ? 1 : DEPTHS)  // more would spill
    for (int depth = 0; depth < DEPTHS; ++depth) {
        u32 a[4];
        load_rows(a, rows, depth);
#pragma unroll
        for (int fragment = 0; fragment < FRAGMENTS; fragment += 2) {
            const int center = 8 * (fragment + lane() / 16) + lane() % 8;
            u32 b[4];
            load_matrices(b, centers + swizzled<CENTER_PIECES>(center, 2 * depth + lane() / 8 % 2));
            multiply_add(products[0][fragment], a, b[0], b[1]);
            multiply_add(products[0][fragment + 1], a, b[2], b[3]);
        }
    }
}

// wgmma's matrix descriptor, in units of 16 bytes: the address, from bit 32 the distance between
// groups of eight rows, and in the top two bits the 128-byte swizzle.
__device__ inline u64 describe(const uint4* matrix) {
    return (shared_address(matrix) & 0x3ffff) >> 4 | 8ull * CENTER_PIECES << 32 | 1ull << 62;
}

template <class Tile>
__device__ inline void start_wgmma(Tile& products, const uint4* rows, const uint4* centers,
                                   bool adds) {
    const u64 a = describe(rows), b = describe(centers);
    wgmma_fence();
#pragma unroll
    for (int depth = 0; depth < DEPTHS; ++depth) {
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip) {
            wgmma(products[strip], a + strip * STRIP_ROWS * ROW_PIECES + 2 * depth, b + 2 * depth,
                  adds || depth);
        }
    }
    wgmma_commit();
}

template <class Action>
__device__ inline void for_each_product(Products& products, Action action) {
#pragma unroll
    for (int i = 0; i < STRIPS * FRAGMENTS * 4; ++i) {
        action(products[i / 4 / FRAGMENTS][i / 4 % FRAGMENTS][i % 4]);
    }
}

// One arrival for the warp, after all its lanes' reads.
__device__ inline void warp_arrives(u64* barrier) {
    __syncwarp();
    if (lane() == 0) arrive(barrier);
}

// The consumers take turns to begin a tile, LEAD chunks apart, so that one multiplies while the
// other runs its epilogue. Returns the row buffer after the tile's last.
template <class Tile>
__device__ inline int multiply_tile(Tile& products, Shared& shared, const Operands& operands,
                                    Cursor& at, int consumer, bool fresh_rows) {
    int row_buffer = at.first_row_buffer, previous = 0;
    if constexpr (!WGMMA) for_each_product(products, [](Sum& sum) { sum = 0; });
#pragma unroll 1
    for (int chunk = 0; chunk < operands.chunks; ++chunk) {
        const uint4* rows = shared.rows(row_buffer) + consumer * STRIPS * STRIP_ROWS * ROW_PIECES;
        wait_for_phase(shared.full + at.stage, at.parity);
        if constexpr (WGMMA) {
            if (fresh_rows) fence_async_proxy();
            start_wgmma(products, rows, shared.centers[at.stage], chunk > 0);
        } else {
            multiply_with_mma(products, rows, shared.centers[at.stage]);
        }
        if (LEAD && chunk + 1 == min(LEAD, operands.chunks))
            warp_arrives(shared.turns + 1 - consumer);
        if constexpr (WGMMA) {
            wgmma_wait<1>();  // the chunk before has been read
            if (chunk > 0) warp_arrives(shared.empty + previous);
        } else {
            warp_arrives(shared.empty + at.stage);
        }
        previous = at.stage;
        at.next_stage();
        row_buffer = Cursor::next(row_buffer, operands.row_buffers);
    }
    if constexpr (WGMMA) {
        wgmma_wait<0>();
        for_each_product(products, [](Sum& sum) { pin(sum); });
        warp_arrives(shared.empty + previous);
    }
    return row_buffer;
}

template <class Epilogue>
__device__ inline void consume(Shared& shared, const Operands& operands, const Selection& selected,
                               Epilogue& epilogue) {
    const int consumer = consumer_index();
    u32 turn = consumer == 0;
    Cursor at;
    for (int first = blockIdx.x * TILE_ROWS; first < selected.count;
         first += gridDim.x * TILE_ROWS) {
        Products products = {};  // here, so that end_rows has their registers
        epilogue.begin_rows(first);
        for (int tile = 0; tile < operands.tiles; ++tile, turn ^= 1) {
            if (LEAD) wait_for_phase(shared.turns + consumer, turn);
            const bool fresh_rows = tile == 0 || !rows_stay(operands);
            const int row_buffer =
                multiply_tile(products, shared, operands, at, consumer, fresh_rows);
            epilogue.add_tile(products, (const float4*)shared.terms[at.term_buffer], tile);
            end_tile(at, operands, tile, row_buffer);
        }
        epilogue.end_rows(first);
    }
}

// The whole block calls this. For each TILE_ROWS of the selected rows, consumer threads call the
// epilogue's begin_rows(first), add_tile(products, terms, tile) for each tile, and end_rows(first).
// Places past the selection's end repeat its last row.
template <class Epilogue>
__device__ inline void multiply_tiles(const Operands& operands, const Selection& selected,
                                      Epilogue epilogue) {
    if (blockIdx.x * TILE_ROWS >= selected.count) return;
    Shared& shared = *(Shared*)dynamic_shared();
    if (threadIdx.x < STAGES) {
        init_barrier(shared.full + threadIdx.x, WARPGROUP);
        init_barrier(shared.empty + threadIdx.x, CONSUMERS * WARPGROUP / WARP);
        if (threadIdx.x < CONSUMERS) init_barrier(shared.turns + threadIdx.x, WARPGROUP / WARP);
        if constexpr (WGMMA) fence_async_proxy();  // the copy engine signals them too
    }
    __syncthreads();  // the barriers exist
    if (threadIdx.x < WARPGROUP) {
        if constexpr (WGMMA) lower_registers<24>();
        produce(shared, operands, selected);
    } else {
        if constexpr (WGMMA) raise_registers<240>();
        consume(shared, operands, selected, epilogue);
    }
}
