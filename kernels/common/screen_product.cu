// The screen that follows a cuBLAS or cuSPARSE product. It reads each product once, turns it into a
// score and ranks it. `products` is [centre, row], for the `count` rows from `first` on. One quad
// of lanes per row.
#include "common/ranking.cuh"

extern "C" __global__ void screen_product(const i64* halted, Worklist work, Terms terms,
                                          const Real* __restrict__ products, int first, int count) {
    if (*halted) return;
    constexpr int WARP_ROWS = WARP / QUAD;
    for (i64 start = warp_index() * WARP_ROWS; start < count; start += warp_count() * WARP_ROWS) {
        const i64 place = start + lane() / QUAD;
        const int within = min(place, count - 1LL);
        const Real reach = terms.reaches[first + within];
        Ranking ranking[1];
        ranking->clear();
        for (int group = 0; group <= (work.centers - 1) / GROUP; ++group) {
            Real least = SPARE_SCORE;
#pragma unroll
            for (int slot = 0; slot < SLOTS; ++slot) {
                const i64 center = center_at(group, slot, lane() % QUAD);
                if (center >= work.centers) continue;
                const Real score =
                    score_of(terms, center, reach, products[center * count + within]);
                ranking->add_to_slot(slot, score);
                least = min(least, score);
            }
            ranking->add_group(group, least);
        }
        const bool owns_row = lane() % QUAD == 0 && place < count;
        decide<false>(work, terms, ranking, reach, owns_row ? first + within : -1);
    }
}
