// The screen by float32 products, for a neighbour search among rows so narrow that the 8-bit
// screen's epilogue would take longer than its product. It takes half the direct screen's work.
//
// With centred rows of squared lengths N and M, and u = 2⁻²⁴: rounding the rows moves their squared
// distance by at most 16u(N + M), and each of the d + 1 additions errs by at most 2u(N + M).
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/centering.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kMostProductColumns = 32;

constexpr float product_error(size_t d) { return (2 * d + 32) * 0x1p-24f; }

// Writes a *narrow row*: the d centred values, and then their squared length minus its part of the
// error bound.
template <class Real>
void write_narrow(const Real* x, const Centering& centering, float* to) {
    const size_t d = centering.d;
    double norm = 0;
    for (size_t i = 0; i < d; i++) {
        to[i] = (x[i] - centering.origin<Real>()[i]) * Real(centering.scale);
        norm += double{to[i]} * to[i];
    }
    to[d] = norm < kLargestNorm ? norm * (1 - product_error(d)) - kTiny : -kInfinity;
    if (to[d] == -kInfinity) std::fill_n(to, d, 0);
}

// `factors` is the panel's narrow rows as [column, lane], with the values times -2.
GPUKM_INLINE void bound_by_products(const float* narrow_rows, const float* factors, size_t d,
                                    const float* padding, const TilePlace& at, Tile& tile) {
    constexpr size_t kRows = kVectorRegisters / 4, kStep = kLanes<float>;
    const float* rows[kTileRows];
    GPUKM_UNROLL
    for (size_t r = 0; r < kTileRows; r++)
        rows[r] = narrow_rows + at.rows[std::min(r, at.count - 1)] * (d + 1);
    for (size_t top = 0; top < kTileRows; top += kRows) {
        for (size_t lane = 0; lane < kTileLanes; lane += 2 * kStep) {
            Floats sums[kRows][2];
            GPUKM_UNROLL
            for (size_t i = 0; i < 2 * kRows; i++)
                sums[i / 2][i % 2] =
                    load(factors + d * kTileLanes + lane + i % 2 * kStep) + rows[top + i / 2][d];
            for (size_t column = 0; column < d; column++) {
                const float* own = factors + column * kTileLanes + lane;
                GPUKM_UNROLL
                for (size_t r = 0; r < kRows; r++) {
                    const Floats x = broadcast(rows[top + r][column]);
                    for (const size_t v : {0, 1})
                        sums[r][v] = multiply_add(x, load(own + v * kStep), sums[r][v]);
                }
            }
            GPUKM_UNROLL
            for (size_t i = 0; i < 2 * kRows; i++) {
                const size_t first = lane + i % 2 * kStep;
                store(&tile.lower[top + i / 2][first],
                      maximum(sums[i / 2][i % 2], load(padding + first)));
            }
        }
    }
}

}  // namespace gpukm::GPUKM_ISA
