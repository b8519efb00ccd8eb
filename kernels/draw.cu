// Rows drawn by cost: count those of each run of 32, and then, given the counts' running total,
// list them in order. A warp to a run.
#include "common/common.cuh"
#include "common/randomness.cuh"

struct Draw {
    const double* costs;
    const double* weights;  // or none
    u64 key;
    i64 first_row;  // the block's position in the data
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

// A line of `drawn` is a row's index, its cost and its weight, so that one copy brings all three.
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
