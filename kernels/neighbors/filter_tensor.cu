// A filter (step 2 of candidates.cuh) on tensor cores: tile_product.cuh with an epilogue that keeps
// each pair whose lower bound is within the query's limit. The queries are the product's rows, and
// the targets are its centres. common/ranking.cuh states the bound.
//
// A thread holds two of every eight products of a row, but writes them as consecutive bits. The
// host permutes the targets to match, so that lane t of a quad has the t-th quarter of each tile.
#include "common/tile_product.cuh"
#include "neighbors/candidates.cuh"

constexpr bool CODED = sizeof(Factor) == 1;
constexpr int THREAD_WORDS = 2 * FRAGMENTS / 32;
static_assert(STRIPS == 1 && 2 * FRAGMENTS % 32 == 0, "a thread has whole words, in two rows");
static_assert(TERMS == (CODED ? 4 : 2), "bias and slope; for 8 bits also the step, and padding");

// The queries' part of `Terms` in common/ranking.cuh.
struct QueryTerms {
    const float* norms;  // NaN for a query so large that scores could overflow
    const float* reaches;
    const float* steps;  // the quantisation step; for 8 bits only
    double norm_share;   // 1 - norm_error
    double scale;        // converts a squared distance to the units of a score
};

struct alignas(4 * THREAD_WORDS) Words {
    u32 at[THREAD_WORDS];
};

struct FilterPairs {
    const QueryTerms& terms;
    const Candidates& candidates;
    const Selection& selected;
    Words* outputs[THREAD_ROWS];  // each row's bitmask; null for a row that only pads the tile
    float ceilings[THREAD_ROWS];  // a target with a higher score is beyond the limit
    float scales[THREAD_ROWS];
    float reach;  // the largest among this thread's rows, which can then share each offset

    __device__ void begin_rows(int first) {
        reach = 0;
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            const i64 query = selected[first + own_row(i)];
            Words* own = (Words*)(candidates.bits + query * candidates.words) + lane() % 4;
            outputs[i] = first + own_row(i) < selected.count ? own : nullptr;
            const double ceiling =
                candidates.limits[query] * terms.scale - terms.norms[query] * terms.norm_share;
            ceilings[i] = ceiling + (fabs(ceiling) * OUTWARD + 0x1p-100);  // rounded up
            scales[i] = CODED ? -2 * terms.steps[query] : -2;
            reach = max(reach, terms.reaches[query]);
        }
    }

    __device__ void add_tile(const Products& products, const float4* tile_terms, int tile) {
        Words words[THREAD_ROWS] = {};
#pragma unroll
        for (int bit = 0; bit < 2 * FRAGMENTS; ++bit) {
            const int odd = bit % 2, pair = bit / 2 * 4 + lane() % 4;
            const float4 own = tile_terms[CODED ? 2 * pair + odd : pair];
            const float offset =
                odd && !CODED ? fmaf(-reach, own.w, own.z) : fmaf(-reach, own.y, own.x);
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i) {
                const float product = products[0][bit / 2][2 * i + odd];
                const float score = fmaf(scales[i], CODED ? own.z * product : product, offset);
                if (!(score > ceilings[i])) words[i].at[bit / 32] |= 1u << bit % 32;
            }
        }
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            if (outputs[i]) outputs[i][4 * tile] = words[i];
        }
    }

    __device__ void end_rows(int) {}
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1)
    filter_tensor(Operands operands, QueryTerms terms, Candidates candidates, int count) {
    const Selection selected(candidates.listed, count);
    multiply_tiles(operands, selected, FilterPairs{terms, candidates, selected});
}
