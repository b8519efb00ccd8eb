// The screens from dense or CSR rows to dense panels.
#pragma once

#include <optional>
#include <span>

#include "common/base.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/screen_direct.h"
#include "common/screen_int8.h"
#include "common/screen_sparse.h"
#include "common/screens.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class PanelScreens final : public Screens {
   public:
    // Only kInt8 and kAxes read `coded`, which may change between calls.
    PanelScreens(const Rows& rows, const Panels<Real>& panels, const CodedRows& coded);

    void bound(Screen screen, const TilePlace& at, Tile& tile) override;
    void bound_precisely(const TilePlace& at, const Lanes* wanted, PreciseTile& tile) override;
    Interval refine(Screen screen, u32 row, size_t slot) override;
    void prefetch_codes(const TilePlace& at, const Lanes* lanes) const override;
    double distance(u32 row, size_t slot) override;

    // The upper bound that goes with a `lower` one from row r of the last tile.
    GPUKM_INLINE float upper(Screen screen, const TilePlace& at, size_t r, size_t slot,
                             float lower) const {
        if (screen == kInt8) return int8_.upper(at.rows[r], slot, lower);
        if (screen == kDirect) return direct_bounds_.upper(lower);
        if (screen == kAxes) return axes_.upper(at.rows[r], slot, lower);
        if (screen == kProduct) return kInfinity;  // no search needs it
        // The interval is twice as wide as the error needs. So if the triangle inequality later
        // skips the row, that also holds for the reference distance, which has its own error.
        const auto& error = sparse_errors_[r];
        if (lower == -kInfinity || error.share > 0.125) return kInfinity;
        return (lower + 4 * error.of(panels_.screen_norms[slot]) + 3 * kTiny) *
               (1 + 4 * error.share + 2 * kRoundingSlack);
    }

    // `refine` by kInt8, for each row with its slot.
    void refine_pairs(std::span<const u32> rows, const u32* slots, Interval* bounds) const;

    // For kInt8: bounds the row's distance to slot b minus that to slot a.
    Interval difference(u32 row, size_t a, size_t b) const;

    // For a row whose own values will soon be needed.
    GPUKM_INLINE void prefetch_row(size_t row) const { reader_.prefetch_row(row); }

   private:
    void bound_sparse(const TilePlace& at, Tile& tile);
    void select(u32 row);
    Interval bound_pair(u32 row, size_t slot) const;

    const Rows rows_;
    const Panels<Real>& panels_;
    const float* const narrow_rows_;
    const Int8Screen<true> axes_;
    const Int8Screen<false> int8_;
    const DirectBounds<Real> direct_bounds_;
    std::optional<DirectScreen<Real>> direct_;
    std::optional<SparseScreen<Real, Real>> sparse_;
    const Real* sparse_columns_ = nullptr;
    typename SparseScreen<Real, Real>::Error sparse_errors_[kTileRows];
    RowReader<Real> reader_;
    Reference<Real> reference_;
    i64 selected_ = -1;               // the row that `reference_` has
    Buffer<double> precise_columns_;  // one panel, in two halves, for `panel_distances`
    i64 precise_panel_ = -1;
};

}  // namespace gpukm::GPUKM_ISA
