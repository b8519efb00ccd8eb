// The tensor-core screen: tile_product.cuh with an epilogue that finds each row's nearest centre.
// With 8-bit factors it is the coarse screen, and defers its hard rows to the float16 one.
#include "ranking.cuh"
#include "tile_product.cuh"

constexpr bool COARSE = sizeof(Factor) == 1;
constexpr int GROUP_FRAGMENTS = FRAGMENTS < SLOTS / 2 ? FRAGMENTS : SLOTS / 2;
constexpr int TILE_GROUPS = FRAGMENTS / GROUP_FRAGMENTS;
static_assert(FRAGMENTS % GROUP_FRAGMENTS == 0, "a tile is whole groups, or the only tile");
static_assert(TERMS == (COARSE ? 4 : 2), "bias and slope; for 8 bits also the step, and padding");

struct NearestCenter {
    const Worklist& work;
    const Terms& terms;
    const Selection& selected;
    Ranking rankings[THREAD_ROWS];
    float reach;  // the greatest of the thread's rows, so that one offset serves them all
    float scales[COARSE ? THREAD_ROWS : 1];

    __device__ void begin_rows(int first) {
        reach = 0;
        scales[0] = terms.product_scale;
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            const int row = selected[first + own_row(i)];
            rankings[i].clear();
            reach = max(reach, terms.reaches[row]);
            if constexpr (COARSE) scales[i] = terms.product_scale * terms.row_steps[row];
        }
    }

    __device__ void add_tile(const Products& products, const float4* tile_terms, int tile) {
#pragma unroll
        for (int group = 0; group < TILE_GROUPS; ++group) {
            float least[THREAD_ROWS];
#pragma unroll
            for (int slot = 0; slot < 2 * GROUP_FRAGMENTS; ++slot) {
                const int fragment = group * GROUP_FRAGMENTS + slot / 2, odd = slot % 2;
                const int pair = fragment * QUAD + lane() % QUAD;
                const float4 own = tile_terms[COARSE ? 2 * pair + odd : pair];
                const float offset =
                    odd && !COARSE ? fmaf(-reach, own.w, own.z) : fmaf(-reach, own.y, own.x);
#pragma unroll
                for (int i = 0; i < THREAD_ROWS; ++i) {
                    const float product = products[i / 2][fragment][i % 2 * 2 + odd];
                    const float score = COARSE ? fmaf(scales[i * COARSE], own.z * product, offset)
                                               : fmaf(scales[0], product, offset);
                    rankings[i].add_to_slot(slot, score);
                    least[i] = slot ? min(least[i], score) : score;
                }
            }
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i) {
                rankings[i].add_group(tile * TILE_GROUPS + group, least[i]);
            }
        }
    }

    __device__ void end_rows(int first) {
        const int place = first + own_row(lane() % QUAD % THREAD_ROWS);
        const bool owns_row = lane() % QUAD < THREAD_ROWS && place < selected.count;
        decide<COARSE>(work, terms, rankings, reach, owns_row ? selected[place] : -1);
    }
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1)
    screen_tensor(const i64* halted, Worklist work, Terms terms, Operands operands) {
    const bool coarse_rests = work.counters[COARSE_RESTING];
    Selection selected(work);
    if (*halted || (COARSE && coarse_rests)) return;
    if (!COARSE && !coarse_rests) selected = Selection(work.deferred, work.counters[DEFERRED]);
    multiply_tiles(operands, selected, NearestCenter{work, terms, selected});
}
