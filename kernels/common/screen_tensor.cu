// The tensor-core screen: tile_product.cuh with an epilogue that finds each row's nearest centre.
//
// With Factor = i8 it is the *coarse* screen. That runs first, and passes the rows that it leaves
// with long shortlists on to the float16 screen.
#include "common/ranking.cuh"
#include "common/tile_product.cuh"

constexpr bool COARSE = sizeof(Factor) == 1;
constexpr int GROUP_FRAGMENTS = FRAGMENTS < SLOTS / 2 ? FRAGMENTS : SLOTS / 2;
constexpr int TILE_GROUPS = FRAGMENTS / GROUP_FRAGMENTS;
// The epilogue handles two groups at a time, unless registers are short (8 bits with two strips).
constexpr int GROUPS_AT_ONCE = TILE_GROUPS > 1 && (STRIPS == 1 || !COARSE) ? 2 : 1;
static_assert(FRAGMENTS % GROUP_FRAGMENTS == 0, "a tile is whole groups, or the only tile");
static_assert(TERMS == (COARSE ? 4 : 2), "bias and slope; for 8 bits also the step, and padding");

// min(a, b) as integers, because sm_90 has a three-input integer minimum. Non-negative floats sort
// like their bits, so the epilogue adds `lift` to each score to make it non-negative. A score that
// is still negative sorts below all those, and is later raised to zero.
__device__ inline float lesser(float a, float b) {
    return __int_as_float(min(__float_as_int(a), __float_as_int(b)));
}

struct NearestCenter {
    const Worklist& work;
    const Terms& terms;
    const Selection& selected;
    Ranking rankings[THREAD_ROWS];
    // The largest reach and norm among this thread's rows. Sharing them lets the rows share the
    // part of a score that does not depend on the product.
    float reach, lift;
    float scales[COARSE ? THREAD_ROWS : 1];

    __device__ void begin_rows(int first) {
        reach = lift = 0;
        scales[0] = terms.product_scale;
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            const int row = selected[first + own_row(i)];
            rankings[i].clear();
            reach = max(reach, terms.reaches[row]);
            lift = max(lift, terms.norms[row]);
            if constexpr (COARSE) scales[i] = terms.product_scale * terms.row_steps[row];
        }
    }

    // The score of this thread's i-th row, for one slot of the tile's `group`-th group.
    __device__ float score(const Products& products, const float4* tile_terms, int i, int group,
                           int slot) const {
        const int fragment = group * GROUP_FRAGMENTS + slot / 2, odd = slot % 2;
        const int pair = fragment * QUAD + lane() % QUAD;
        const float4 own = tile_terms[COARSE ? 2 * pair + odd : pair];
        const float offset =
            lift + (odd && !COARSE ? fmaf(-reach, own.w, own.z) : fmaf(-reach, own.y, own.x));
        const float product = products[i / 2][fragment][i % 2 * 2 + odd];
        return COARSE ? fmaf(scales[i * COARSE], own.z * product, offset)
                      : fmaf(scales[0], product, offset);
    }

    // Takes two slots of two groups at a time, so that the minima pair up into three-input ones.
    __device__ void add_tile(const Products& products, const float4* tile_terms, int tile) {
#pragma unroll
        for (int first = 0; first < TILE_GROUPS; first += GROUPS_AT_ONCE) {
            float least[THREAD_ROWS][GROUPS_AT_ONCE];
#pragma unroll
            for (int slot = 0; slot < 2 * GROUP_FRAGMENTS; slot += 2) {
#pragma unroll
                for (int i = 0; i < THREAD_ROWS; ++i) {
                    float* slots = rankings[i].slots + slot;
#pragma unroll
                    for (int j = 0; j < GROUPS_AT_ONCE; ++j) {
                        const float even = score(products, tile_terms, i, first + j, slot);
                        const float odd = score(products, tile_terms, i, first + j, slot + 1);
                        slots[0] = lesser(slots[0], even);
                        slots[1] = lesser(slots[1], odd);
                        least[i][j] = lesser(slot ? lesser(least[i][j], even) : even, odd);
                    }
                }
            }
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i) {
#pragma unroll
                for (int j = 0; j < GROUPS_AT_ONCE; ++j) {
                    rankings[i].add_group(tile * TILE_GROUPS + first + j, least[i][j]);
                }
            }
        }
    }

    __device__ void end_rows(int first) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) rankings[i].raise_to_zero();
        const int place = first + own_row(lane() % QUAD % THREAD_ROWS);
        const bool owns_row = lane() % QUAD < THREAD_ROWS && place < selected.count;
        decide<COARSE>(work, terms, rankings, reach, owns_row ? selected[place] : -1, lift);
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
