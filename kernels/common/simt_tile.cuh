// The tile of the screens that use no tensor cores.
//
// A quad of lanes takes THREAD_ROWS rows against TILE_CENTERS centres at a time, in registers. The
// eight quads of a warp read the same centres, from the L1 cache. Those are laid out as
// [tile, column, slot / 4, lane of the quad, slot % 4], so that a lane reads four slots in one
// load.
//
// Parameter: TILE_CENTERS.
#include "common/reference.cuh"
#include "common/shortlist.cuh"

constexpr bool DIRECT = !SPARSE;
constexpr int THREAD_ROWS = SPARSE ? 1 : 16 / sizeof(Real), LANE_SLOTS = TILE_CENTERS / QUAD;
constexpr int QUADS = WARP / QUAD, WARP_ROWS = THREAD_ROWS * QUADS;

struct alignas(16) FourSlots {
    Real values[4];
};

// What a value and a centre's coordinate add to the sum of their pair.
__device__ inline Real term(Real value, Real coordinate, Real scale) {
    if (DIRECT) return estimate_term(value - coordinate);
    return MANHATTAN ? fabs(value * scale - coordinate) - fabs(coordinate) : value * coordinate;
}

__device__ inline void add_terms(const Row (&own)[THREAD_ROWS], const Real* __restrict__ tile,
                                 Real scale, Real (&sums)[THREAD_ROWS][LANE_SLOTS]) {
    const int member = lane() % QUAD;
#pragma unroll 2
    for (int entry = 0; entry < own->length; ++entry) {
        const auto* column = (const FourSlots*)(tile + (i64)own->column(entry) * TILE_CENTERS);
#pragma unroll
        for (int slot = 0; slot < LANE_SLOTS; slot += 4) {
            const FourSlots four = column[slot + member];
#pragma unroll
            for (int i = 0; i < 4 * THREAD_ROWS; ++i) {
                const Real value = as_real(own[i / 4].values[entry]);
                Real& sum = sums[i / 4][slot + i % 4];
                sum = joined_estimate(sum, term(value, four.values[i % 4], scale));
            }
        }
    }
}
