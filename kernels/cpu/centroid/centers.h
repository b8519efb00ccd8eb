// A k-means fit's centres, in panels.
//
// The centres are reordered into their slots. Consecutive panels make a *group*, for which a row
// keeps one lower bound, as in Yinyang k-means. The caller chooses the order, so that neighbouring
// centres share a group.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/panels.h"
#include "common/reference.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class Centers : public Panels<Real> {
   public:
    using Panels<Real>::k, Panels<Real>::d;

    const size_t panels_per_group, groups;
    std::vector<i32> center_in, slot_of, group_of;  // by slot, by centre and by slot

    // How far each centre moved in the last `update`, and the largest such move in each group.
    Buffer<float> drift, group_drift;

    Buffer<Real> scaled;  // kFewColumns: [centre, column]

    Centers(const Centering& centering, Screen screen, Measure measure, std::span<const i32> order,
            size_t panels_per_group)
        : Panels<Real>(centering, screen, measure, order.size()),
          panels_per_group(panels_per_group),
          groups((this->count + panels_per_group - 1) / panels_per_group),
          center_in(order.begin(), order.end()),
          slot_of(k),
          group_of(k),
          drift(k),
          group_drift(round_up(groups, kLanes<float>)),
          scaled(screen == kFewColumns ? k * d : 0),
          is_filled_(this->count) {
        for (size_t slot = 0; slot < k; slot++) {
            slot_of.at(center_in[slot]) = slot;
            group_of[slot] = slot / kTileLanes / panels_per_group;
        }
    }

    bool equals(const Real* centers) const {
        for (size_t slot = 0; slot < k; slot++)
            if (!holds(slot, centers)) return false;
        return true;
    }

    // Takes these panels' centres from the k x d array. Threads may update different panels at
    // once, and one then calls `end_update`. None may be searching.
    void update(const Real* centers, Span panels) {
        std::vector<u32> changed;
        const Real scale = this->centering.scale;
        for (size_t slot = panels.first * kTileLanes; slot < std::min(k, panels.end * kTileLanes);
             slot++) {
            const size_t center = center_in[slot];
            const Real* c = centers + center * d;
            drift[center] = 0;
            if (holds(slot, centers)) continue;
            if (is_filled_[slot / kTileLanes]) {
                const double moved =
                    std::sqrt(reference_distance<Real>(c, (*this)[slot], d, false));
                drift[center] = moved * scale * (1 + kRoundingSlack) + kTiny;
            }
            std::copy_n(c, d, (*this)[slot]);
            for (size_t i = 0; !scaled.empty() && i < d; i++) scaled[center * d + i] = c[i] * scale;
            changed.push_back(slot);
        }
        this->encode(changed);
        std::fill(&is_filled_[0] + panels.first, &is_filled_[0] + panels.end, true);
    }

    void end_update() {
        repeats_.clear();
        std::fill(group_drift.begin(), group_drift.end(), 0);
        for (size_t slot = 0; slot < k; slot++)
            group_drift[group_of[slot]] =
                std::max(group_drift[group_of[slot]], drift[center_in[slot]]);
    }

    // [panel]: a bit for each slot that is empty, or whose centre equals one of lower index. Made
    // at first use.
    const Lanes* repeats() const {
        const std::lock_guard<std::mutex> lock(first_use_);
        if (!repeats_.empty()) return repeats_.data();
        std::set<std::string_view> seen;
        repeats_.assign(this->count, kAllLanes);
        for (const size_t slot : slot_of)
            if (seen.emplace((const char*)(*this)[slot], d * sizeof(Real)).second)
                repeats_[slot / kTileLanes] ^= Lanes{1} << slot % kTileLanes;
        return repeats_.data();
    }

   private:
    bool holds(size_t slot, const Real* centers) const {
        return is_filled_[slot / kTileLanes] &&
               !std::memcmp(centers + center_in[slot] * d, (*this)[slot], d * sizeof(Real));
    }

    std::vector<u8> is_filled_;  // [panel]
    mutable std::vector<Lanes> repeats_;
    mutable std::mutex first_use_;
};

}  // namespace gpukm::GPUKM_ISA
