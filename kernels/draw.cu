// Samples rows in proportion to weight * cost, for k-means++ on large data. A row is drawn if
//
//   uniform(key, row) * unit < weight * cost.
//
// This is a stream compaction, one warp per 32 rows: count_drawn counts the drawn rows, the caller
// takes a prefix sum of the counts, and list_drawn writes the rows in order.
#include "common/common.cuh"
#include "common/randomness.cuh"

struct Draw {
    const double* costs;
    const double* weights;  // [row], or null
    u64 key;
    i64 first_row;  // the index in X of row 0 of these arrays
    double unit;
    int count;
};

__device__ inline double weight_of(const Draw& draw, i64 row) {
    return draw.weights ? draw.weights[row] : 1.0;
}

__device__ inline bool is_drawn(const Draw& draw, i64 row) {
    return row < draw.count && multiply(uniform(draw.key, draw.first_row + row, 0), draw.unit) <
                                   multiply(weight_of(draw, row), draw.costs[row]);
}

extern "C" __global__ void count_drawn(Draw draw, int* counts) {
    for (i64 run = warp_index(); run * WARP < draw.count; run += warp_count()) {
        const u32 lanes = __ballot_sync(ALL_LANES, is_drawn(draw, run * WARP + lane()));
        if (lane() == 0) counts[run] = __popc(lanes);
    }
}

// `drawn` is [drawn row, 3]: its index, cost and weight. One array needs only one copy to the host.
extern "C" __global__ void list_drawn(Draw draw, const int* offsets, double* drawn) {
    for (i64 run = warp_index(); run * WARP < draw.count; run += warp_count()) {
        if (offsets[run] == offsets[run + 1]) continue;
        const i64 row = run * WARP + lane();
        const u32 lanes = __ballot_sync(ALL_LANES, is_drawn(draw, row));
        if (!(lanes >> lane() & 1)) continue;
        double* line = drawn + 3 * (i64)(offsets[run] + __popc(lanes & ((1u << lane()) - 1)));
        line[0] = row;
        line[1] = draw.costs[row];
        line[2] = weight_of(draw, row);
    }
}
