// tile_product.cuh with an epilogue that marks the pairs whose lower bound is within the query's
// limit. The queries are its rows and a band is its centres; ranking.cuh states the bound.
//
// A thread's products in one row of a tile make consecutive bits. So the band is laid out to match:
// of a tile's rows, lane t of a quad gets the t-th quarter.
#include "common/tile_product.cuh"
#include "neighbors/candidates.cuh"

constexpr bool CODED = sizeof(Factor) == 1;
constexpr int THREAD_WORDS = 2 * FRAGMENTS / 32;
static_assert(STRIPS == 1 && 2 * FRAGMENTS % 32 == 0, "a thread has whole words, in two rows");
static_assert(TERMS == (CODED ? 4 : 2), "bias and slope; for 8 bits also the step, and padding");

struct QueryTerms {
    const float* norms;  // NaN for a query too large to rank
    const float* reaches;
    const float* steps;  // for 8-bit factors: the value of code 1
    double norm_share;   // 1 - norm_error
    double scale;        // of a squared distance
};

struct alignas(4 * THREAD_WORDS) Words {
    u32 at[THREAD_WORDS];
};

struct MarkPairs {
    const QueryTerms& terms;
    const Marks& marks;
    const Selection& selected;
    Words* targets[THREAD_ROWS];  // none past the end of the list
    float ceilings[THREAD_ROWS];  // a greater score is past the limit
    float scales[THREAD_ROWS];
    float reach;  // the greatest of the thread's rows: one offset serves all

    __device__ void begin_rows(int first) {
        reach = 0;
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            const i64 query = selected[first + own_row(i)];
            Words* own = (Words*)(marks.bits + query * marks.words) + lane() % 4;
            targets[i] = first + own_row(i) < selected.count ? own : nullptr;
            const double ceiling =
                marks.limits[query] * terms.scale - terms.norms[query] * terms.norm_share;
            ceilings[i] = ceiling + (fabs(ceiling) * OUTWARD + 0x1p-100);  // as if rounded up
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
            if (targets[i]) targets[i][4 * tile] = words[i];
        }
    }

    __device__ void end_rows(int) {}
};

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1)
    mark_tensor(Operands operands, QueryTerms terms, Marks marks, int count) {
    const Selection selected(marks.listed, count);
    multiply_tiles(operands, selected, MarkPairs{terms, marks, selected});
}
