// The direct screen: sums of squared or absolute differences, in the centres' own type.
//
// Differences do not cancel, so the error is a small share of the distance itself, however far
// the rows are from the origin. It screens narrow rows and Manhattan distances, and is the finer
// step after the 8-bit screen. For Chebyshev's distance, the largest difference replaces the sum.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/base.h"
#include "common/panels.h"
#include "common/reference.h"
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
          in_place_(rows.type >= Rows::kFloat32 && panels.centering.scale == 1 ? rows.values<Real>()
                                                                               : nullptr),
          direct_bounds_(panels.d),
          stride_(round_up(panels.d, kLanes<Real>)),
          scaled_(in_place_ ? 0 : kTileRows * stride_) {}

    GPUKM_INLINE void bound(const TilePlace& at, Tile& tile) {
        const size_t d = panels_.d, height = at.height();
        for (size_t r = kTileRows; r < std::min(at.count, 2 * kTileRows); r++)
            reader_.prefetch_row(at.rows[r]);
        const Real* rows[kTileRows];
        for (size_t r = 0; r < kTileRows; r++)
            rows[r] = r >= height ? rows[0]
                      : in_place_ ? in_place_ + at.rows[r] * d
                                  : scale_row(at.rows[r], r);
        for (size_t top = 0; top < height; top += kRows) {
            if (adds_squares(panels_.measure))
                bound_rows<Term::kSquare>(rows + top, at.panel, tile.lower + top);
            else if (panels_.measure == kManhattan)
                bound_rows<Term::kAbsolute>(rows + top, at.panel, tile.lower + top);
            else
                bound_rows<Term::kLargest>(rows + top, at.panel, tile.lower + top);
        }
    }

   private:
    // A *part* is the vectors of sums that make one vector of float32 bounds.
    static constexpr size_t kPart = kLanes<float> / kLanes<Real>;
    static constexpr size_t kRows = kVectorRegisters / 4;

    GPUKM_INLINE const Real* scale_row(size_t row, size_t r) {
        const Real *x = reader_[row], scale = panels_.centering.scale;
        for (size_t i = 0; i < panels_.d; i += kLanes<Real>)
            store(&scaled_[r * stride_ + i], load_upto(x + i, panels_.d - i) * scale);
        return &scaled_[r * stride_];
    }

    template <Term kTerm>
    GPUKM_INLINE void bound_rows(const Real* const* rows, size_t panel,
                                 float (*lower)[kTileLanes]) const {
        const size_t width = panels_.width(panel);
        for (size_t lane = 0; lane < width; lane += 2 * kLanes<Real>) {
            if (kPart == 1 && width - lane <= kLanes<Real>)
                in_registers<kTerm, kPart>(rows, panel, lane, lower);
            else
                in_registers<kTerm, 2>(rows, panel, lane, lower);
        }
    }

    template <Term kTerm, size_t kVectors>
    GPUKM_INLINE void in_registers(const Real* const* rows, size_t panel, size_t lane,
                                   float (*lower)[kTileLanes]) const {
        const size_t d = panels_.d, step = panels_.stride(panel);
        const Real* column = columns_ + panel * kTileLanes * d + lane;
        Vector<Real> sums[kRows][kVectors] = {};
        for (size_t i = 0; i < d; i++, column += step) {
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) {
                const Vector<Real> x = broadcast(rows[r][i]);
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++) {
                    const Vector<Real> step = x - load(column + v * kLanes<Real>);
                    sums[r][v] = kTerm == Term::kLargest
                                     ? maximum(absolute(step), sums[r][v])
                                     : add_term<kTerm == Term::kAbsolute>(sums[r][v], step);
                }
            }
        }
        const DirectBounds<Real> bounds = direct_bounds_;
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v += kPart, lane += kLanes<float>) {
            const Floats padding = load(&panels_.padding[panel * kTileLanes + lane]);
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) {
                Real part[kLanes<float>];
                for (size_t j = 0; j < kPart; j++) store(part + j * kLanes<Real>, sums[r][v + j]);
                store(&lower[r][lane], maximum(bounds.lower(load_floats(part)), padding));
            }
        }
    }

    const Panels<Real>& panels_;
    const Real* columns_;
    RowReader<Real> reader_;
    const Real* const in_place_;  // null if the rows need widening or scaling
    const DirectBounds<Real> direct_bounds_;
    const size_t stride_;
    Buffer<Real> scaled_;  // [row, column]
};

}  // namespace gpukm::GPUKM_ISA
