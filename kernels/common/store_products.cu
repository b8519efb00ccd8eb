// tile_product.cuh with an epilogue that writes every product to memory. k_nearest.cu and
// hierarchy/cluster_means.cu read them.
#include "common/tile_product.cuh"

struct alignas(8) Pair {
    float even, odd;
};

struct StoreProducts {
    float* stored;  // [row, slots]: the centres, padded to whole tiles
    int count;
    int slots;
    int first_row;

    __device__ void begin_rows(int first) { first_row = first; }

    // Each quad writes 32 contiguous bytes at a time, which is one full memory sector.
    __device__ void add_tile(const Products& products, const float4*, int tile) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            const i64 row = first_row + own_row(i);
            if (row >= count) continue;
            Pair* pairs = (Pair*)(stored + row * slots + tile * TILE_CENTERS) + lane() % 4;
#pragma unroll
            for (int fragment = 0; fragment < FRAGMENTS; ++fragment) {
                const float* own = products[i / 2][fragment] + i % 2 * 2;
                pairs[4 * fragment] = {own[0], own[1]};
            }
        }
    }

    __device__ void end_rows(int) {}
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1)
    store_products(Operands operands, int count, float* products) {
    const StoreProducts epilogue{products, count, operands.tiles * TILE_CENTERS};
    multiply_tiles(operands, Selection(nullptr, count), epilogue);
}
