// The tensor-core screen: tile_product.cuh with an epilogue that turns the products into scores,
// and reduces them. Parameters: Score (float), and those of tile_product.cuh and reducers.cuh.
//
// With Factor = i8, or on PROJECTED rows (axes.cu), it is a *coarse* screen. The float16 one
// follows.
#include "common/tile_product.cuh"

constexpr bool CODED = sizeof(Factor) == 1, COARSE = CODED || PROJECTED, DIRECT = false,
               MANHATTAN = false;
constexpr int LANE_SLOTS = FRAGMENTS < 8 ? 2 * FRAGMENTS : 16;
constexpr int RANKED_SLOTS = STRIPS > 1 && !WGMMA ? 8 : 16;  // only wgmma gets more registers
#include "common/reducers.cuh"

constexpr int TILE_GROUPS = 2 * FRAGMENTS / LANE_SLOTS;
constexpr int RANKED_GROUPS = TILE_GROUPS * PARTS, GROUP_SLOTS = LANE_SLOTS / PARTS;
// The epilogue handles two groups at a time, unless registers are short (8 bits with two strips).
constexpr int GROUPS_AT_ONCE = TILE_GROUPS > 1 && (STRIPS == 1 || !CODED) ? 2 : 1;
static_assert(2 * FRAGMENTS % LANE_SLOTS == 0, "a tile is whole groups, or the only tile");
static_assert(TERMS == (CODED ? 4 : 2), "bias and slope; for 8 bits also the step, and padding");

// A thread's rows share the largest of their reaches. They can then share the part of a score that
// does not depend on the product.
struct Scores {
    const Terms& terms;
    const Selection& selected;
    float reach, scales[CODED ? THREAD_ROWS : 1];

    // Returns the index of this thread's i-th row.
    __device__ int begin_row(const Selection& rows, int first, int i) {
        const int row = rows[first + own_row(i)];
        reach = max(i ? reach : 0, terms.reaches[row]);
        scales[i * CODED] = -2 * (CODED          ? terms.row_steps[row]
                                  : terms.copied ? 1
                                                 : float(*terms.scale));
        return row;
    }

    // The score of the i-th row, for this lane's `slot`-th centre of the tile, plus `lift`.
    __device__ float score(const Products& products, const float4* tile_terms, int i, int slot,
                           float lift = -0.0f) const {
        const int fragment = slot / 2, odd = slot % 2;
        const int pair = fragment * QUAD + lane() % QUAD;
        const float4 own = tile_terms[CODED ? 2 * pair + odd : pair];
        const float offset =
            lift + (odd && !CODED ? fmaf(-reach, own.w, own.z) : fmaf(-reach, own.y, own.x));
        const float product = products[i / 2][fragment][i % 2 * 2 + odd];
        return fmaf(scales[i * CODED], CODED ? own.z * product : product, offset);
    }
};

// The epilogue of a search.
template <class Reducer>
struct Reduce : Scores {
    Reducer reducer;
    int tiles;

    __device__ void begin_rows(int first) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i)
            reducer.begin_row(i, begin_row(selected, first, i),
                              first + own_row(i) < selected.count);
    }

    __device__ void add_tile(const Products& products, const float4* tile_terms, int tile) {
#pragma unroll
        for (int group = 0; group < TILE_GROUPS; ++group) {
            reducer.add_group(tile * TILE_GROUPS + group, [&](int i, int slot) {
                return score(products, tile_terms, i, group * LANE_SLOTS + slot);
            });
        }
        const int end = (tile + 1) * TILE_GROUPS;
        if (end % reducer.candidates.run == 0 || tile + 1 == tiles) reducer.end_run(end - 1);
    }

    __device__ void end_rows(int) {}
};

// min(a, b) as integers, because sm_90 has a three-input integer minimum. Non-negative floats sort
// like their bits, so the epilogue adds `lift` to each score to make it non-negative. A score that
// is still negative sorts below all those, and is later raised to zero.
__device__ inline float lesser(float a, float b) {
    return __int_as_float(min(__float_as_int(a), __float_as_int(b)));
}

// The epilogue that labels the rows.
struct NearestCenter : Scores {
    const Worklist& work;
    const Window& window;
    Ranking rankings[THREAD_ROWS];
    float lift;  // the largest norm among this thread's rows

    // If registers are short, the list's address is read again instead of kept.
    __device__ Selection rows() const {
        return !WGMMA && STRIPS * FRAGMENTS >= 16 ? selection_of(work, window) : selected;
    }

    __device__ void begin_rows(int first) {
        lift = 0;
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            rankings[i].clear();
            lift = max(lift, terms.norms[begin_row(rows(), first, i)]);
        }
    }

    // Takes two slots of two groups at a time, so that the minima pair up into three-input ones.
    __device__ void add_tile(const Products& products, const float4* tile_terms, int tile) {
#pragma unroll
        for (int first = 0; first < RANKED_GROUPS; first += GROUPS_AT_ONCE) {
            float least[THREAD_ROWS][GROUPS_AT_ONCE];
#pragma unroll
            for (int slot = 0; slot < GROUP_SLOTS; slot += 2) {
#pragma unroll
                for (int i = 0; i < THREAD_ROWS; ++i) {
                    float* slots = rankings[i].slots + slot;
#pragma unroll
                    for (int j = 0; j < GROUPS_AT_ONCE; ++j) {
                        const int at = (first + j) * GROUP_SLOTS + slot;
                        const float even = score(products, tile_terms, i, at, lift);
                        const float odd = score(products, tile_terms, i, at + 1, lift);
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
                    rankings[i].add_group(tile * RANKED_GROUPS + first + j, least[i][j]);
                }
            }
        }
    }

    __device__ void end_rows(int first) {
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) rankings[i].raise_to_zero();
        const int place = first + own_row(lane() % QUAD % THREAD_ROWS);
        const bool owns_row = lane() % QUAD < THREAD_ROWS && place < selected.count;
        decide(work, terms, rankings, reach, owns_row ? rows()[place] : -1, lift);
    }
};

__device__ inline NearestCenter epilogue_for(const Worklist& work, const Window& window,
                                             Scores scores, int) {
    return {scores, work, window};
}

__device__ inline auto epilogue_for(const Candidates& candidates, const Window&, Scores scores,
                                    int tiles) {
    const auto reducer = reducer_for(candidates, scores.terms);
    return Reduce<decltype(reducer_for(candidates, scores.terms))>{scores, reducer, tiles};
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1)
    screen_tensor(Task task, Window window, Terms terms, Operands operands) {
    const Selection selected = selection_of(task, window);
    multiply_tiles(operands, selected,
                   epilogue_for(task, window, {terms, selected}, operands.tiles));
}
