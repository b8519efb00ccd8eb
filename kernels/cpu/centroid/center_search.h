// The search from rows to all the centres. A query is a row, and a target is a centre's slot.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "centroid/bounds.h"
#include "centroid/row_codes.h"
#include "common/base.h"
#include "common/panel_screens.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/screens.h"
#include "common/search.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Asked>
class CenterSearch {
   public:
    // `kept` is the 8-bit copy of all the rows, if the caller has one.
    template <class Real>
    CenterSearch(const Rows& rows, const Panels<Real>& centers, Asked& reducer, size_t batch_rows,
                 const CodedRows& kept = {})
        : reducer_(reducer),
          k_(centers.k),
          panels_(centers.count),
          batch_rows_(batch_rows),
          values_((const char*)centers[0]),
          slot_bytes_(centers.d * sizeof(Real)),
          prefetched_bytes_(rows.sparse() ? 0 : std::min<size_t>(slot_bytes_, 2048)),
          codes_(rows, centers.centering, centers.screen, kept, batch_rows),
          screens_(new PanelScreens<Real>(rows, centers, codes_.coded())),
          slope_unit_(screens_->unit / reducer.penalty_unit(screens_->unit)) {
        if (!Asked::kHasPenalties) return;
        penalties_.resize(panels_ * kTileLanes), screen_penalties_.resize(panels_ * kTileLanes);
        for (size_t slot = 0; slot < k_; slot++) {
            penalties_[slot] = reducer.penalty(slot);
            screen_penalties_[slot] =
                screen_factor(penalties_[slot] * reducer.penalty_unit(screens_->unit));
        }
    }

    // A batch of rows meets one panel after another, so that both stay in the cache.
    //
    // With `lowest_first`, each row first rechecks about so many centres, those with the lowest
    // bounds of all. That gives a search for the nearest few nearly its final limit at once.
    void run(Span span, size_t lowest_first = 0) {
        for (size_t first = span.first; first < span.end; first += batch_rows_) {
            const Span batch{first, std::min(span.end, first + batch_rows_)};
            rows_.resize(batch.end - batch.first);
            std::iota(rows_.begin(), rows_.end(), batch.first);
            if (!codes_.is_kept()) codes_.quantize(batch);
            reducer_.begin(batch);
            search_batch(lowest_first);
            reducer_.finish(batch);
        }
    }

    // For any rows, whose codes the caller keeps. The reducer is not told of the batches.
    void run(std::span<const u32> rows, size_t lowest_first) {
        for (size_t first = 0; first < rows.size(); first += batch_rows_) {
            const auto batch = rows.subspan(first, std::min(batch_rows_, rows.size() - first));
            rows_.assign(batch.begin(), batch.end());
            search_batch(lowest_first);
        }
    }

   private:
    struct Query {
        double limit;
        float screen_limit, screen_slope;
    };

    // A tile, with the lanes that are still to be searched.
    struct Stored {
        Tile tile;
        Lanes lanes[kTileRows] = {};

        // The screens do not write the vectors past the last centre.
        Stored() {
            for (auto& row : tile.lower) std::fill_n(row, kTileLanes, kInfinity);
        }
    };

    // The view that `screen_tile` needs.
    struct Pairs {
        CenterSearch& search;
        Asked& reducer;
        size_t top, first_slot;
        const Lanes* lanes;

        size_t query(size_t r, size_t) const { return search.rows_[top + r]; }
        u32 target(size_t, size_t lane) const { return first_slot + lane; }
        double limit(size_t r, size_t) const { return search.queries_[top + r].limit; }
        Lanes listed(size_t r) const { return lanes[r]; }
        Lanes wanted(size_t) const { return kAllLanes; }
        void refresh(size_t r, size_t) { search.refresh(top + r); }

        GPUKM_INLINE Floats penalized(size_t r, const float* lower, size_t lane) const {
            if (!Asked::kHasPenalties) return load(lower + lane);
            return multiply_add(broadcast(search.queries_[top + r].screen_slope),
                                load(&search.screen_penalties_[first_slot + lane]),
                                load(lower + lane));
        }
        GPUKM_INLINE Floats excess(size_t r, const float* lower, size_t lane) const {
            return penalized(r, lower, lane) - search.queries_[top + r].screen_limit;
        }
        GPUKM_INLINE Lanes within(size_t r, const double* lower) const {
            if (!Asked::kHasPenalties) return lanes_within(lower, limit(r, 0));
            const double *penalties = &search.penalties_[first_slot],
                         slope = reducer.slope(query(r, 0));
            return lanes_at_most<double>(
                [&](size_t lane) { return load(lower + lane) + slope * load(penalties + lane); },
                all_are(limit(r, 0)));
        }
    };

    void search_batch(size_t lowest_first) {
        queries_.resize(rows_.size());
        for (size_t i = 0; i < rows_.size(); i++) {
            refresh(i);
            if (Asked::kHasPenalties)
                queries_[i].screen_slope = screen_factor(reducer_.slope(rows_[i]) * slope_unit_);
        }
        if (lowest_first) recheck_lowest(lowest_first);
        for (size_t panel = 0; panel < panels_; panel++)
            for (size_t top = 0; top < rows_.size(); top += kTileRows)
                search(top, panel, lowest_first);
    }

    GPUKM_INLINE void refresh(size_t i) {
        queries_[i].limit = reducer_.limit(rows_[i]);
        queries_[i].screen_limit = screen_limit(queries_[i].limit, screens_->unit);
    }

    TilePlace place(size_t top, size_t panel) const {
        return {&rows_[top], rows_.size() - top, panel};
    }
    Pairs pairs_at(size_t top, size_t panel, const Lanes* lanes = nullptr) {
        return {*this, reducer_, top, panel * kTileLanes, lanes};
    }
    Stored& stored(size_t top, size_t panel) { return stored_[top / kTileRows * panels_ + panel]; }
    Lanes lanes_of(size_t panel) const {
        return first_lanes(std::min(kTileLanes, k_ - panel * kTileLanes));
    }

    GPUKM_INLINE void search(size_t top, size_t panel, bool is_bounded) {
        Stored& own = is_bounded ? stored(top, panel) : scratch_[panel + 1 == panels_];
        if (!is_bounded) std::fill_n(own.lanes, kTileRows, lanes_of(panel));
        Pairs pairs = pairs_at(top, panel, own.lanes);
        Survivors left;
        screen_tile(*screens_, place(top, panel), own.tile, is_bounded, pairs, left);
        recheck_tile(*screens_, place(top, panel), own.tile, left, pairs);
    }

    void recheck_lowest(size_t count) {
        stored_.resize(round_up(rows_.size(), kTileRows) / kTileRows * panels_);
        const Screen screen = screens_->coarsest;
        for (size_t panel = 0; panel < panels_; panel++)
            for (size_t top = 0; top < rows_.size(); top += kTileRows)
                screens_->bound(screen, place(top, panel), stored(top, panel).tile);
        listed_.resize(k_ + 1);
        for (size_t i = 0; i < rows_.size(); i++) {
            const size_t r = i % kTileRows, top = i - r;
            const std::span<const u32> slots = list_lowest(top, r, count);
            for (const u32& slot : slots) {
                if (&slot != &slots.back())
                    prefetch(values_ + (&slot)[1] * slot_bytes_, prefetched_bytes_);
                const size_t panel = slot / kTileLanes, lane = slot % kTileLanes;
                Pairs pairs = pairs_at(top, panel);
                // The reducer is sure to want these, so no bound is worth refining.
                const float lower =
                    std::exchange(stored(top, panel).tile.lower[r][lane], kInfinity);
                recheck(*screens_, kDirect, place(top, panel), r, lane, lower * screens_->per_unit,
                        pairs);
            }
            refresh(i);
        }
    }

    // Takes at least `count` of a row's centres, and not many more, out of its stored tiles.
    GPUKM_INLINE std::span<const u32> list_lowest(size_t top, size_t r, size_t count) {
        Stored* tiles = &stored(top, 0);
        const auto bounds = [&](size_t panel, size_t lane) {
            return pairs_at(top, panel).penalized(r, tiles[panel].tile.lower[r], lane);
        };
        const auto limit = all_are(count > kTileLanes / 2 ? nth_bound(bounds, count)
                                                          : nth_lane_minimum(bounds, count));
        size_t size = 0;
        for (size_t panel = 0; panel < panels_; panel++) {
            Lanes lanes =
                lanes_of(panel) &
                lanes_at_most<float>([&](size_t lane) { return bounds(panel, lane); }, limit);
            tiles[panel].lanes[r] = lanes_of(panel) ^ lanes;
            // Most panels have no such centre or one, and a branch between those is hard to
            // predict.
            do {
                listed_[size] = panel * kTileLanes + std::countr_zero(lanes);
                size += lanes != 0;
            } while (lanes &= lanes - 1);
        }
        return {listed_.data(), size};
    }

    template <class Bounds>
    float nth_bound(Bounds bounds, size_t count) {
        sorted_.resize(panels_ * kTileLanes);
        for (size_t slot = 0; slot < sorted_.size(); slot += kLanes<float>)
            store(&sorted_[slot], bounds(slot / kTileLanes, slot % kTileLanes));
        std::nth_element(sorted_.begin(), sorted_.begin() + count - 1, sorted_.end());
        return sorted_[count - 1];
    }

    // The count-th smallest of the 32 lanes' minima, found by counting to avoid branches.
    template <class Bounds>
    GPUKM_INLINE float nth_lane_minimum(Bounds bounds, size_t count) {
        alignas(kCacheLine) float minima[kTileLanes];
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>) {
            Floats lowest = bounds(0, lane);
            for (size_t panel = 1; panel < panels_; panel++)
                lowest = minimum(bounds(panel, lane), lowest);
            store(minima + lane, lowest);
        }
        Floats limits = broadcast(kInfinity);
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>) {
            const Floats own = load(minima + lane);
            Ints ranks{};
            for (const float other : minima) ranks -= other <= own;
            limits = ranks >= (i32)count ? minimum(own, limits) : limits;
        }
        return least(limits);
    }

    Asked& reducer_;
    const size_t k_, panels_, batch_rows_;
    const char* const values_;  // the centres
    const size_t slot_bytes_, prefetched_bytes_;
    RowCodes codes_;
    const std::unique_ptr<Screens> screens_;
    const double slope_unit_;
    Buffer<double> penalties_;  // [slot]
    Buffer<float> screen_penalties_, sorted_;
    std::vector<u32> rows_, listed_;
    std::vector<Query> queries_;
    Buffer<Stored> stored_;  // [tile of rows, panel]
    Stored scratch_[2];      // the second is for the last panel, whose spare lanes stay empty
};

}  // namespace gpukm::GPUKM_ISA
