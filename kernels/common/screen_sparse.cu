// The screen for CSR rows. It computes the dot products in registers and ranks them in the same
// kernel. One quad of lanes takes a row against TILE_CENTERS centres at a time; `Vectors` in
// operands.cu describes the centres' layout. Parameter: TILE_CENTERS.
#include "common/ranking.cuh"
#include "common/rows.cuh"

constexpr int LANE_SLOTS = TILE_CENTERS / QUAD;
static_assert(LANE_SLOTS % 4 == 0 && LANE_SLOTS <= SLOTS, "a tile is a group, or the only tile");

struct alignas(16) FourSlots {
    Real values[4];
};

extern "C" __global__ void screen_sparse(const i64* halted, Worklist work, Terms terms, Rows rows,
                                         const Real* __restrict__ vectors) {
    if (*halted) return;
    constexpr int WARP_ROWS = WARP / QUAD;
    const Selection selected(work);
    const int member = lane() % QUAD;
    for (i64 start = warp_index() * WARP_ROWS; start < selected.count;
         start += warp_count() * WARP_ROWS) {
        const int place = start + lane() / QUAD, index = selected[place];
        const Row row = row_of(rows, index);
        const Real reach = terms.reaches[index];
        Ranking ranking[1];
        ranking->clear();
        for (int group = 0; group <= (work.centers - 1) / GROUP; ++group) {
            const Real* tile = vectors + (i64)group * rows.width * TILE_CENTERS;
            Real products[LANE_SLOTS] = {};
#pragma unroll 2
            for (int entry = 0; entry < row.length; ++entry) {
                const Real value = row.values[entry];
                const auto* column =
                    (const FourSlots*)(tile + (i64)row.column(entry) * TILE_CENTERS);
#pragma unroll
                for (int first = 0; first < LANE_SLOTS; first += 4) {
                    const FourSlots four = column[first / 4 * QUAD + member];
#pragma unroll
                    for (int i = 0; i < 4; ++i) products[first + i] += value * four.values[i];
                }
            }
            Real least = SPARE_SCORE;
#pragma unroll
            for (int slot = 0; slot < LANE_SLOTS; ++slot) {
                const Real score =
                    score_of(terms, center_at(group, slot, member), reach, products[slot]);
                ranking->add_to_slot(slot, score);
                least = min(least, score);
            }
            ranking->add_group(group, least);
        }
        decide<false>(work, terms, ranking, reach,
                      member == 0 && place < selected.count ? index : -1);
    }
}
