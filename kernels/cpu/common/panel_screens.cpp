// The screens' tiles are compiled here, once, for all the searches.

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "common/base.h"
#include "common/panel_distances.h"
#include "common/panel_screens.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/screen_direct.h"
#include "common/screen_product.h"
#include "common/screen_sparse.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
PanelScreens<Real>::PanelScreens(const Rows& rows, const Panels<Real>& panels,
                                 const CodedRows& coded)
    : rows_(rows),
      panels_(panels),
      narrow_rows_(coded.narrow),
      axes_(panels.projected, coded, panels.centering),
      int8_(panels.full, coded, panels.centering),
      direct_bounds_(rows.d),
      reader_(rows),
      reference_(rows, panels[0], panels.norms.data(), panels.measure) {
    coarsest = panels.has_axes() ? kAxes : panels.screen == kFewColumns ? kDirect : panels.screen;
    unit = panels.unit(), per_unit = 1 / unit, is_exact = true;
    // For wide rows, a row of the finer screen's tile costs as much as rechecking `pairs` pairs.
    // Narrow rows may keep fewer, as a recheck has an overhead of about 100 columns.
    const auto most = [&](double pairs) { return 2 + size_t(pairs * rows.d / (rows.d + 100)); };
    most_pairs_[kAxes] = most(5), most_pairs_[kInt8] = most_pairs_[kProduct] = most(11);
    if (rows.d <= kMostPanelColumns) most_pairs_[kDirect] = most(16);
}

template <class Real>
void PanelScreens<Real>::bound(Screen screen, const TilePlace& at, Tile& tile) {
    const float* padding = &panels_.padding[at.panel * kTileLanes];
    if (screen == kAxes) return axes_.bound(at, panels_.width(at.panel), padding, tile);
    if (screen == kInt8) return int8_.bound(at, panels_.width(at.panel), padding, tile);
    if (screen == kProduct)
        return bound_by_products(narrow_rows_,
                                 &panels_.factors[at.panel * kTileLanes * (rows_.d + 1)], rows_.d,
                                 padding, at, tile);
    if (screen == kSparse) return bound_sparse(at, tile);
    if (!direct_) direct_.emplace(panels_, rows_);
    direct_->bound(at, tile);
}

template <class Real>
void PanelScreens<Real>::bound_sparse(const TilePlace& at, Tile& tile) {
    if (!sparse_) {
        sparse_.emplace(rows_, panels_.centering, panels_.centering.scale,
                        panels_.measure == kManhattan);
        sparse_columns_ = panels_.columns();
    }
    const size_t first = at.panel * kTileLanes, width = panels_.width(at.panel);
    const SparsePanel<Real, Real> panel{
        sparse_columns_ + first * rows_.d, rows_.d, panels_.stride(at.panel), width, nullptr,
        &panels_.screen_norms[first]};
    alignas(kCacheLine) Real sums[kTileLanes] = {};
    for (size_t r = 0; r < at.height(); r++) {
        sparse_errors_[r] = sparse_->bound(at, r, panel, sums);
        for (size_t lane = 0; lane < width; lane += kLanes<float>) {
            const Floats lower = load_floats(sums + lane);
            store(&tile.lower[r][lane],
                  maximum(absolute(lower) < kHuge ? lower * (1 - kRoundingSlack) - kTiny
                                                  : broadcast(-kInfinity),
                          load(&panels_.padding[first + lane])));
        }
    }
}

template <class Real>
void PanelScreens<Real>::bound_precisely(const TilePlace& at, const Lanes* wanted,
                                         PreciseTile& tile) {
    const size_t d = rows_.d;
    if (std::exchange(precise_panel_, at.panel) != i64(at.panel)) {
        precise_columns_.resize(kTileLanes * d);
        lay_out_columns(panels_[at.panel * kTileLanes], panels_.width(at.panel), d,
                        precise_columns_.data());
    }
    double room[kMostPanelColumns];
    for (size_t r = 0; r < at.height(); r++) {
        const double* x = as_doubles(reader_[at.rows[r]], d, room);
        for (size_t first = 0; first < kTileLanes; first += kPanelCenters) {
            if (!(wanted[r] >> first & first_lanes(kPanelCenters))) continue;
            double* const out = &tile.lower[r][first];
            panel_distances(x, &precise_columns_[first * d], d, panels_.measure, out);
            for (size_t lane = 0; lane < kPanelCenters; lane += kLanes<double>)
                store(out + lane, minimum(load(out + lane), broadcast(kNoLimit)));
        }
    }
}

template <class Real>
GPUKM_INLINE void PanelScreens<Real>::select(u32 row) {
    if (selected_ != row) reference_.select(selected_ = row);
}

template <class Real>
GPUKM_INLINE Interval PanelScreens<Real>::bound_pair(u32 row, size_t slot) const {
    const float lower =
        int8_.lower(row, slot, &panels_.slot_codes[slot * panels_.slot_code_stride()]);
    return {lower, int8_.upper(row, slot, lower)};
}

template <class Real>
void PanelScreens<Real>::refine_pairs(std::span<const u32> rows, const u32* slots,
                                      Interval* bounds) const {
    constexpr size_t kLookAhead = 4;
    for (size_t i = 0; i < rows.size(); i++) {
        const size_t ahead = std::min(i + kLookAhead, rows.size() - 1);
        int8_.prefetch_row(rows[ahead]);
        bounds[i] = bound_pair(rows[i], slots[i]);
    }
}

template <class Real>
Interval PanelScreens<Real>::refine(Screen screen, u32 row, size_t slot) {
    if (screen == kInt8) return bound_pair(row, slot);
    if (screen == kSparse) {  // for a row that shares large values with the centre
        const auto [lower, upper] = reference_.cancelling(slot).bounds({rows_, row});
        return {std::min<float>(lower * unit * (1 - kRoundingSlack) - kTiny, kHuge),
                float(upper * unit * (1 + kRoundingSlack) + kTiny)};
    }
    select(row);
    const float lower = direct_bounds_.lower(direct_squares<Real>(
        reference_.selected(), panels_[slot], rows_.d, panels_.centering.scale));
    return {lower, direct_bounds_.upper(lower)};
}

template <class Real>
void PanelScreens<Real>::prefetch_codes(const TilePlace& at, const Lanes* lanes) const {
    u32 rows = 0;
    for (size_t r = 0; r < at.height(); r++) rows |= (lanes[r] != 0) << r;
    for (; rows; rows &= rows - 1) int8_.prefetch_row(at.rows[std::countr_zero(rows)]);
}

template <class Real>
Interval PanelScreens<Real>::difference(u32 row, size_t a, size_t b) const {
    return int8_.difference(row, panels_, a, b);
}

// A centre that a user has set to NaN is infinitely far, here and in `bound_precisely`.
template <class Real>
double PanelScreens<Real>::distance(u32 row, size_t slot) {
    select(row);
    const double distance = reference_.to(slot);
    return distance == distance ? distance : kNoLimit;
}

template class PanelScreens<float>;
template class PanelScreens<double>;

}  // namespace gpukm::GPUKM_ISA
