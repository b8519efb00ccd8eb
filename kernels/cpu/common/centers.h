// k centres, laid out for the screen that will use them.
//
// The centres are reordered, and a centre's place in the new order is its *slot*. 32 slots make a
// *centre tile*, which a screen multiplies at once. Consecutive tiles make a *group*, for which a
// row keeps one lower bound, as in Yinyang k-means. The caller chooses the order, so that
// neighbouring centres share a group.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <set>
#include <string_view>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

// gpukm/backends/compiled/planning.py chooses among these.
enum ScreenKind { kInt8 = 0, kDirect = 1, kFewColumns = 2, kSparse = 3 };

template <class Real>
class Centers {
   public:
    const Centering<Real> centering;
    const ScreenKind screen;
    const bool manhattan;
    const size_t k, d, center_tiles, tiles_per_group, groups;
    std::vector<i32> center_in, slot_of, group_of;  // by slot, by centre and by slot
    Buffer<Real> values;                            // [centre, column], as they were given
    Buffer<float> padding;  // [slot]: a floor for its bounds; infinite if the slot is empty

    // How far each centre moved in the last `update`, and the largest such move in each group.
    Buffer<float> drift, group_drift;

    Buffer<Int8Product::Code> codes;                           // kInt8: by centre tile
    Buffer<float> steps, squared_lengths, lengths, residuals;  // kInt8: by slot
    Buffer<Real> scaled;                                       // kFewColumns: [centre, column]
    Buffer<double> norms;     // kSparse: reference distance from zero, by centre
    Buffer<Real> slot_norms;  // kSparse: in centred units, by slot

    Centers(const Centering<Real>& centering, ScreenKind screen, bool manhattan, const i32* order,
            size_t k, size_t d, size_t tiles_per_group)
        : centering(centering),
          screen(screen),
          manhattan(manhattan),
          k(k),
          d(d),
          center_tiles((k + kTileLanes - 1) / kTileLanes),
          tiles_per_group(tiles_per_group),
          groups((center_tiles + tiles_per_group - 1) / tiles_per_group),
          center_in(order, order + k),
          slot_of(k),
          group_of(k),
          values(k * d),
          padding(center_tiles * kTileLanes, kInfinity),
          drift(k),
          group_drift(round_up(groups, kLanes<float>)) {
        for (size_t slot = 0; slot < k; slot++) {
            slot_of.at(center_in[slot]) = slot;
            group_of[slot] = slot / kTileLanes / tiles_per_group;
            padding[slot] = -kInfinity;
        }
        const size_t slots = center_tiles * kTileLanes;
        if (screen == kInt8) {
            codes.resize(slots * code_bytes(d));
            steps = lengths = residuals = Buffer<float>(slots);
            squared_lengths.assign(slots, 0);
        }
        if (screen == kFewColumns) scaled.resize(k * d);
        if (screen == kSparse) norms.resize(k), slot_norms.resize(slots);
    }

    // The factor from reference distances to centred units.
    double unit() const {
        return manhattan ? centering.scale : double{centering.scale} * centering.scale;
    }

    size_t width(size_t center_tile) const {
        return std::min(kTileLanes, k - center_tile * kTileLanes);
    }

    bool equals(const Real* centers) const {
        return filled_ && !std::memcmp(centers, values.data(), k * d * sizeof(Real));
    }

    // No other thread may be using the centres.
    void update(const Real* centers) {
        std::fill(group_drift.begin(), group_drift.end(), 0);
        Quantizer<Real> quantize(centering, screen == kInt8 ? d : 0);
        Buffer<i8> own_codes(screen == kInt8 ? code_bytes(d) : 0);
        for (size_t slot = 0; slot < k; slot++) {
            const size_t center = center_in[slot];
            const Real* c = centers + center * d;
            Real* old = &values[center * d];
            drift[center] = 0;
            if (filled_ && !std::memcmp(c, old, d * sizeof(Real))) continue;
            if (filled_) {
                const double moved =
                    std::sqrt(reference_distance(c, old, d, false)) * centering.scale;
                drift[center] = moved * (1 + kRoundingSlack) + kTiny;
                group_drift[group_of[slot]] = std::max(group_drift[group_of[slot]], drift[center]);
            }
            std::copy_n(c, d, old);
            transposed_ = false;
            repeats_.clear();
            if (screen == kInt8) {
                const QuantizedTerms terms =
                    quantize(c, Int8Product::kLargestCode, own_codes.data());
                Int8Product::pack(own_codes.data(), code_bytes(d), slot % kTileLanes,
                                  &codes[slot / kTileLanes * kTileLanes * code_bytes(d)]);
                steps[slot] = terms.step, squared_lengths[slot] = terms.squared_length;
                lengths[slot] = terms.length, residuals[slot] = terms.residual;
            } else if (screen == kFewColumns) {
                for (size_t i = 0; i < d; i++) scaled[center * d + i] = c[i] * centering.scale;
            } else if (screen == kSparse) {
                norms[center] = reference_norm(c, d, manhattan);
                slot_norms[slot] = norms[center] * unit();
            }
        }
        filled_ = true;
    }

    // The number of centres in a tile, rounded up to whole vectors.
    size_t lanes(size_t center_tile) const { return round_up(width(center_tile), kLanes<Real>); }

    // The stride between a centre tile's `columns`. A tile of less than one vector is not padded:
    // its spare lanes then read the next column, and `padding` masks their results.
    size_t stride(size_t center_tile) const {
        return width(center_tile) < kLanes<Real> ? width(center_tile) : lanes(center_tile);
    }

    // [center_tile][column][lane], times the centring's scale. Made at first use, as most fits by
    // the 8-bit screen never need it.
    const Real* columns() const {
        const std::lock_guard<std::mutex> lock(first_use_);
        if (transposed_) return columns_.data();
        columns_.resize(((center_tiles - 1) * kTileLanes + stride(center_tiles - 1)) * d +
                        kLanes<Real>);
        constexpr size_t kBlock = 64;  // columns, so that the writes stay in L1
        for (size_t center_tile = 0; center_tile < center_tiles; center_tile++) {
            Real* to = &columns_[center_tile * kTileLanes * d];
            const size_t step = stride(center_tile);
            const Real scale = centering.scale;
            for (size_t first = 0; first < d; first += kBlock) {
                for (size_t lane = 0; lane < width(center_tile); lane++) {
                    const Real* c = &values[center_in[center_tile * kTileLanes + lane] * d];
                    for (size_t i = first; i < std::min(d, first + kBlock); i++)
                        to[i * step + lane] = c[i] * scale;
                }
            }
        }
        transposed_ = true;
        return columns_.data();
    }

    // [center_tile]: a bit for each slot that is empty, or whose centre equals one of lower index.
    // Made at first use.
    const u32* repeats() const {
        const std::lock_guard<std::mutex> lock(first_use_);
        if (!repeats_.empty()) return repeats_.data();
        std::set<std::string_view> seen;
        repeats_.assign(center_tiles, ~u32{0});
        for (size_t center = 0; center < k; center++) {
            const size_t slot = slot_of[center];
            if (seen.emplace((const char*)&values[center * d], d * sizeof(Real)).second)
                repeats_[slot / kTileLanes] ^= u32{1} << slot % kTileLanes;
        }
        return repeats_.data();
    }

   private:
    bool filled_ = false;
    mutable bool transposed_ = false;
    mutable Buffer<Real> columns_;
    mutable std::vector<u32> repeats_;
    mutable std::mutex first_use_;
};

}  // namespace gpukm::GPUKM_ISA
