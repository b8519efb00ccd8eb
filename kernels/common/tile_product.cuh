// Computes rows x centres^T on tensor cores, one tile at a time. The products are not written to
// memory: they stay in registers, and an `Epilogue` class reduces them. docs/cuda.md has a diagram.
//
// A block takes TILE_ROWS rows at a time, and has three warpgroups: one producer and two consumers.
// For each tile of centres, the producer copies one chunk of columns after another into a ring of
// STAGES shared-memory buffers. Each consumer multiplies its half of the rows by each chunk. If all
// the chunks of the rows fit in shared memory, they are copied once and reused for every tile.
//
// Each stage has two mbarriers: `full` completes when its copies have arrived, and `empty` when
// every consumer warp has read them.
//
// Parameters:
//   Factor        the type that is multiplied: Half or i8
//   Stored        the rows' type in memory: Factor, or u8 to be converted to Half in registers
//   STRIPS        the number of 64-row strips per consumer
//   TILE_CENTERS  the number of centres per tile
//   STAGES        the number of buffers in the ring
//   TERMS         the number of floats per centre that are passed to the epilogue
//   WGMMA         use wgmma (sm_90a) rather than mma.sync, and load the centres by bulk copies
#include "common/swizzle.cuh"
#include "common/worklist.cuh"

constexpr int WARPGROUP = 4 * WARP, CONSUMERS = 2;
constexpr int BLOCK_THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int STRIP_ROWS = 64;  // each of a consumer's four warps has 16 of them
constexpr int TILE_ROWS = CONSUMERS * STRIPS * STRIP_ROWS;
constexpr int THREAD_ROWS = 2 * STRIPS;
constexpr int FRAGMENTS = TILE_CENTERS / 8;  // a fragment is a 16 x 8 block of products

constexpr int ROW_PIECES = CENTER_PIECES * sizeof(Stored) / sizeof(Factor);
constexpr int STAGE_PIECES = TILE_CENTERS * CENTER_PIECES;
constexpr int TERM_PIECES = TILE_CENTERS * TERMS / 4;
constexpr int TERM_BUFFERS = STAGES + 1;  // one extra: the epilogue runs after its stage is freed
constexpr int DEPTHS = 4;                 // MMA steps per chunk; each takes 32 bytes of a vector
constexpr int LEAD = STAGES < 4 ? STAGES - 2 : 2;  // chunks by which one consumer leads the other

static_assert(TILE_CENTERS % 16 == 0, "one ldmatrix loads 16 centres");
static_assert(!WGMMA || ROW_PIECES == CENTER_PIECES, "wgmma cannot convert the rows");
static_assert(STAGES >= 2, "a consumer frees a stage only after it has begun the next");

__device__ float sum_of(Half);
__device__ int sum_of(i8);
using Sum = decltype(sum_of(Factor()));
using Products = Sum[STRIPS][FRAGMENTS][4];  // one thread's accumulators; see multiply_add

struct Operands {
    const Stored* rows;     // [row, row_pieces], in 16-byte pieces
    const Factor* centers;  // [tile, chunk, STAGE_PIECES], in pieces; already swizzled
    const float* terms;     // [centre, TERMS], for the epilogue
    int row_pieces;
    int tiles;
    int chunks;
    int row_buffers;  // at least STAGES, so that a free stage implies a free row buffer
};

// The dynamic shared memory; the row buffers follow it. Tile.shared_bytes in screens/planning.py
// must match. wgmma needs each buffer to start at a multiple of 1,024 bytes.
struct alignas(1024) Shared {
    uint4 centers[STAGES][STAGE_PIECES];
    uint4 terms[TERM_BUFFERS][TERM_PIECES];
    u64 full[STAGES], empty[STAGES], turns[CONSUMERS];

    __device__ uint4* rows(int buffer) {
        return (uint4*)(this + 1) + buffer * TILE_ROWS * ROW_PIECES;
    }
};

// A thread's position in the three rings of buffers. The producer and the consumers each keep their
// own, and advance it in the same way.
struct Cursor {
    int stage = 0, term_buffer = 0, first_row_buffer = 0;
    u32 parity = 0;

    __device__ static int next(int place, int count) { return place + 1 == count ? 0 : place + 1; }

    __device__ void next_stage() {
        stage = next(stage, STAGES);
        parity ^= stage == 0;
    }
};

// Whether the rows stay in shared memory from the first tile of centres to the last.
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

// The producer, which is the block's first warpgroup. Each thread copies the same 16-byte piece of
// every STRIDE-th row.
__device__ inline void produce(Shared& shared, const Operands& operands,
                               const Selection& selected) {
    constexpr int STRIDE = WARPGROUP / ROW_PIECES, COPIES = TILE_ROWS / STRIDE;
    const int own_row = threadIdx.x / ROW_PIECES, piece = threadIdx.x % ROW_PIECES;
    Cursor at;
    for (int first = blockIdx.x * TILE_ROWS; first < selected.count;
         first += gridDim.x * TILE_ROWS) {
        int rows[STRIPS];  // row indices, split among the threads that copy the same rows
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
    wait_for_copies();  // a thread must not exit with copies in flight
}

// 0 or 1. The shuffle tells the compiler that the value is warp-uniform, as wgmma's operands must
// be.
__device__ inline int consumer_index() {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARPGROUP - 1, 0);
}

// The index within the tile of this consumer thread's i-th row, for i < THREAD_ROWS.
__device__ inline int own_row(int i) {
    const int strip = (threadIdx.x / WARPGROUP - 1) * STRIPS + i / 2;
    return strip * STRIP_ROWS + threadIdx.x / WARP % 4 * 16 + i % 2 * 8 + lane() / 4;
}

// Converts two uint8 to two float16. The bits 0x64bb are the float16 1024 + bb, so this inserts the
// high bytes and subtracts 1024.
__device__ inline u32 bytes_to_halves(u32 bytes, u32 selector) {
    return subtract_half_pairs(__byte_perm(bytes, 0x64646464, selector), 0x64006400);
}

// Loads the A operand for MMA step `depth` of a chunk: this warp's 16 rows of the strip.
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

// Each load of the centres serves all the strips.
__device__ inline void multiply_with_mma(Products& products, const uint4* rows,
                                         const uint4* centers) {
#pragma unroll(STRIPS* FRAGMENTS > 8 ? 1 : DEPTHS)  // unrolling a large tile would spill
    for (int depth = 0; depth < DEPTHS; ++depth) {
        u32 a[STRIPS][4];
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip)
            load_rows(a[strip], rows + strip * STRIP_ROWS * ROW_PIECES, depth);
#pragma unroll
        for (int fragment = 0; fragment < FRAGMENTS; fragment += 2) {
            const int center = 8 * (fragment + lane() / 16) + lane() % 8;
            u32 b[4];
            load_matrices(b, centers + swizzled<CENTER_PIECES>(center, 2 * depth + lane() / 8 % 2));
#pragma unroll
            for (int strip = 0; strip < STRIPS; ++strip) {
                multiply_add(products[strip][fragment], a[strip], b[0], b[1]);
                multiply_add(products[strip][fragment + 1], a[strip], b[2], b[3]);
            }
        }
    }
}

// wgmma's matrix descriptor. The low bits hold the address, and bits 32 and up the stride between
// sets of eight rows, both in units of 16 bytes. The top two bits select the 128-byte swizzle.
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

// Arrives once for the whole warp, after all its lanes have finished reading.
__device__ inline void warp_arrives(u64* barrier) {
    __syncwarp();
    if (lane() == 0) arrive(barrier);
}

// One consumer multiplies its rows by one tile of centres. After LEAD chunks it lets the other
// consumer start, so that one's epilogue overlaps the other's MMAs. Returns the index of the row
// buffer that follows the last one it used.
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
            wgmma_wait<1>();  // the previous chunk's wgmma has finished, so its stage is free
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
        Products products = {};  // declared here, so that end_rows can reuse the registers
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

// The entry point, called by the whole block. For each TILE_ROWS selected rows, starting at index
// `first` of the selection, every consumer thread calls:
//
//   epilogue.begin_rows(first)
//   epilogue.add_tile(products, terms, tile)    for each tile of centres
//   epilogue.end_rows(first)
//
// A partial tile is filled with copies of the last row, which the epilogue must ignore.
template <class Epilogue>
__device__ inline void multiply_tiles(const Operands& operands, const Selection& selected,
                                      Epilogue epilogue) {
    if ((int)blockIdx.x * TILE_ROWS >= selected.count) return;
    Shared& shared = *(Shared*)dynamic_shared();
    if (threadIdx.x < STAGES) {
        init_barrier(shared.full + threadIdx.x, WARPGROUP);
        init_barrier(shared.empty + threadIdx.x, CONSUMERS * WARPGROUP / WARP);
        if (threadIdx.x < CONSUMERS) init_barrier(shared.turns + threadIdx.x, WARPGROUP / WARP);
        if constexpr (WGMMA) fence_async_proxy();  // the TMA unit also signals the barriers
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
