// The direct screen: sums of squared or absolute differences, in the centres' own type.
//
// Differences do not cancel, so the error is a small share of the distance itself, however far
// the rows are from the origin. It screens narrow rows and Manhattan distances, and is the finer
// step after the 8-bit screen.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/base.h"
#include "common/panels.h"
#include "common/rows.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// Turns a direct sum over d columns into bounds on the reference distance.
template <class Real>
class DirectBounds {
   public:
    explicit DirectBounds(size_t d)
        : shrink_(std::exp(-1.001 * (d + 16) * kRoundoff<Real>) * (1 - kRoundingSlack)),
          widen_((1 + kRoundingSlack) / (shrink_ * shrink_)) {}

    // A sum that overflowed, or is NaN, bounds nothing.
    template <class V>
    GPUKM_INLINE V lower(V sum) const {
        return sum < kHuge ? sum * shrink_ - kTiny : V{} - kInfinity;
    }

    template <class V>
    GPUKM_INLINE V upper(V lower) const {
        return lower > -kInfinity ? (lower + 3 * kTiny) * widen_ : V{} + kInfinity;
    }

   private:
    float shrink_, widen_;
};

template <bool kManhattan, class V>
GPUKM_INLINE V add_term(V sum, V difference) {
    return kManhattan ? sum + absolute(difference) : multiply_add(difference, difference, sum);
}

// One pair's direct sum of squares, in centred units.
template <class Real>
GPUKM_INLINE float direct_squares(const Real* x, const Real* c, size_t d, Real scale) {
    constexpr size_t kStep = kLanes<Real>;
    Vector<Real> sums[4] = {};
    size_t i = 0;
    for (; i + 4 * kStep <= d; i += 4 * kStep) {
        GPUKM_UNROLL
        for (size_t v = 0; v < 4; v++)
            sums[v] = add_term<false>(sums[v],
                                      (load(x + i + v * kStep) - load(c + i + v * kStep)) * scale);
    }
    for (; i < d; i += kStep)
        sums[0] =
            add_term<false>(sums[0], (load_upto(x + i, d - i) - load_upto(c + i, d - i)) * scale);
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

template <class Real>
class DirectScreen {
   public:
    DirectScreen(const Panels<Real>& panels, const Rows& rows)
        : panels_(panels),
          columns_(panels.columns()),
          reader_(rows),
          direct_bounds_(panels.d),
          stride_(round_up(panels.d, kLanes<Real>)),
          scaled_(kRows * stride_) {}

    GPUKM_INLINE void bound(const TilePlace& at, Tile& tile) {
        const size_t d = panels_.d, width = panels_.width(at.panel);
        const Real scale = panels_.centering.scale;
        for (size_t first = 0; first < at.height(); first += kRows) {
            const size_t present = std::min(kRows, at.count - first);
            for (size_t r = 0; r < present; r++) {
                if (first + r + kRows < at.count) reader_.prefetch_row(at.rows[first + r + kRows]);
                const Real* x = reader_[at.rows[first + r]];
                for (size_t i = 0; i < d; i += kLanes<Real>)
                    store(&scaled_[r * stride_ + i], load_upto(x + i, d - i) * scale);
            }
            panels_.manhattan ? add_up<true>(at.panel) : add_up<false>(at.panel);
            for (size_t lane = 0; lane < width; lane += kLanes<float>) {
                const Floats padding = load(&panels_.padding[at.panel * kTileLanes + lane]);
                for (size_t r = 0; r < present; r++)
                    store(&tile.lower[first + r][lane],
                          maximum(direct_bounds_.lower(load_floats(&sums_[r][lane])), padding));
            }
        }
    }

   private:
    static constexpr size_t kRows = 4;

    template <bool kManhattan>
    void add_up(size_t panel) {
        const Real* columns = columns_ + panel * kTileLanes * panels_.d;
        const size_t lanes = round_up(panels_.width(panel), kLanes<Real>),
                     step = panels_.stride(panel);
        size_t lane = 0;
        for (; lane + 2 * kLanes<Real> <= lanes; lane += 2 * kLanes<Real>)
            add_in_registers<kManhattan, 2>(columns, step, lane);
        if (lane < lanes) add_in_registers<kManhattan, 1>(columns, step, lane);
    }

    template <bool kManhattan, size_t kVectors>
    GPUKM_INLINE void add_in_registers(const Real* columns, size_t step, size_t lane) {
        const Real* rows = scaled_.data();
        const size_t d = panels_.d, stride = stride_;
        Vector<Real> sums[kRows][kVectors] = {};
        for (size_t i = 0; i < d; i++) {
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) {
                const Vector<Real> x = broadcast(rows[r * stride + i]);
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++)
                    sums[r][v] = add_term<kManhattan>(
                        sums[r][v], x - load(columns + i * step + lane + v * kLanes<Real>));
            }
        }
        GPUKM_UNROLL
        for (size_t r = 0; r < kRows; r++) {
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++)
                store(&sums_[r][lane + v * kLanes<Real>], sums[r][v]);
        }
    }

    const Panels<Real>& panels_;
    const Real* columns_;
    RowReader<Real> reader_;
    const DirectBounds<Real> direct_bounds_;
    const size_t stride_;
    Buffer<Real> scaled_;  // [row, column]
    alignas(kCacheLine) Real sums_[kRows][kTileLanes] = {};
};

}  // namespace gpukm::GPUKM_ISA
