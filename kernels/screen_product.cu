// The screen after a cuBLAS or cuSPARSE product: adds the norms and ranks, in one reading.
// `products` is [centre, row] for rows first to first + count. A quad of lanes takes a row.
#include "scores.cuh"

__device__ inline void admit(Podium& podium, Real score, int center) {
    if (score < podium.first) {
        podium = {score, podium.first, podium.second, center, podium.first_center};
    } else if (score < podium.second) {
        podium = {podium.first, score, podium.second, podium.first_center, center};
    } else if (score < podium.third) {
        podium.third = score;
    }
}

extern "C" __global__ void screen_product(const i64* halted, Worklist work, Terms terms,
                                          const Real* __restrict__ products, int first, int count,
                                          int centers) {
    if (*halted) return;
    constexpr int WARP_ROWS = WARP / QUAD;
    for (i64 start = warp_index() * WARP_ROWS; start < count; start += warp_count() * WARP_ROWS) {
        const i64 place = start + lane() / QUAD;
        const int within = min(place, count - 1LL);
        const Real reach = terms.reaches[first + within];
        Podium podium;
#pragma unroll 4
        for (i64 center = lane() % QUAD; center < centers; center += QUAD) {
            const Real* pair = terms.bias_and_slope + 2 * center;
            const Real product = products[center * count + within];
            admit(podium, pair[0] - reach * pair[1] + terms.product_scale * product, center);
        }
        decide(work, terms, first + within, place < count, podium);
    }
}
