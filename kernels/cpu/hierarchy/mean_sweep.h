// Brute force: a batch of queries against every live mean. The queries take the place of a screen's
// centres. If dot products rule out too little of a tile, as in tight clusters far apart, the
// direct screen redoes it.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/screen_direct.h"
#include "common/screen_int8.h"
#include "common/simd.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/mean_query.h"
#include "hierarchy/mean_targets.h"
#include "hierarchy/screen_narrow.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class MeanSweep {
   public:
    MeanSweep(const ClusterMeans<Real>& means, const MeanTargets<Real>& targets,
              std::span<MeanQuery<Real>* const> queries)
        : means_(means),
          targets_(targets),
          queries_(queries),
          bounds_(means.d),
          unit_(double{targets.centering.scale} * targets.centering.scale),
          limits_(round_up(queries.size(), kTileLanes), -kInfinity),
          slopes_(limits_.size()) {
        for (size_t slot = 0; slot < queries.size(); slot++) refresh(slot);
    }

    void run() {
        if (targets_.narrow)
            for (size_t center_tile = 0; center_tile < tiles(); center_tile++)
                sweep_narrow(center_tile);
        else if (targets_.coded.codes)
            sweep_wide(Int8Screen<Real>(centers(kInt8), targets_.coded));
        else
            sweep_wide(DirectScreen<Real>(centers(kDirect), means_.rounded));
    }

   private:
    static constexpr size_t kBlockBytes = 1 << 17;  // of targets' codes, which then stay in L2

    size_t tiles() const { return limits_.size() / kTileLanes; }
    size_t width(size_t center_tile) const {
        return std::min(kTileLanes, queries_.size() - center_tile * kTileLanes);
    }

    // Works outwards from the queries' own runs, and skips runs whose boxes are too far away.
    __attribute__((noinline)) void sweep_narrow(size_t center_tile) {
        constexpr size_t kRunRows = NarrowRows::kRunRows;
        u32 places[kTileLanes];
        const size_t count = targets_.clusters.size(), lanes = width(center_tile);
        for (size_t lane = 0; lane < lanes; lane++)
            places[lane] = targets_.places[queries_[center_tile * kTileLanes + lane]->cluster];
        const NarrowScreen screen(*targets_.narrow, means_.d, {places, lanes});
        const size_t runs = (count + kRunRows - 1) / kRunRows, home = places[lanes / 2] / kRunRows;
        for (size_t step = 0; step <= 2 * std::max(home, runs - home); step++) {
            const size_t run = step % 2 ? home - (step + 1) / 2 : home + step / 2;  // it may wrap
            if (run >= runs || !reaches_run(screen, run, center_tile)) continue;
            for (size_t first = run * kRunRows; first < std::min((run + 1) * kRunRows, count);
                 first += kTileRows) {
                screen.bound(first, tile_);
                if (may_have_hits(first, center_tile)) recheck(first, center_tile);
            }
        }
    }

    GPUKM_INLINE bool reaches_run(const NarrowScreen& screen, size_t run,
                                  size_t center_tile) const {
        u32 any = 0;
        GPUKM_UNROLL
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>) {
            const size_t slot = center_tile * kTileLanes + lane;
            const Floats handicap = broadcast(targets_.run_handicaps[run]);
            any |=
                at_most(multiply_add(load(&slopes_[slot]), handicap, screen.bound_run(run, lane)),
                        load(&limits_[slot]));
        }
        return any;
    }

    template <class Screen>
    __attribute__((noinline)) void sweep_wide(Screen screen) {
        const size_t count = targets_.clusters.size();
        const size_t block =
            std::clamp<size_t>(kBlockBytes / means_.d / kTileRows, 1, 32) * kTileRows;
        for (size_t top = 0; top < count; top += block) {
            for (size_t center_tile = 0; center_tile < tiles(); center_tile++) {
                for (size_t first = top; first < std::min(top + block, count); first += kTileRows) {
                    screen.bound(&targets_.clusters[first], count - first, center_tile, tile_);
                    if (may_have_hits(first, center_tile)) recheck(first, center_tile);
                }
            }
        }
    }

    // The queries, laid out as a screen's centres. Made at first use.
    const Centers<Real>& centers(ScreenKind kind) {
        if (centers_) return *centers_;
        const size_t count = queries_.size(), d = means_.d;
        std::vector<i32> order(count);
        std::iota(order.begin(), order.end(), 0);
        Buffer<Real> values(count * d);
        for (size_t i = 0; i < count; i++)
            std::copy_n(means_.mean(queries_[i]->cluster), d, &values[i * d]);
        centers_.emplace(targets_.centering, kind, false, order.data(), count, d, count);
        centers_->update(values.data());
        return *centers_;
    }

    void refresh(size_t slot) {
        const MeanQuery<Real>& query = *queries_[slot];
        const double limit = query.limit * unit_ * (1 + kRoundingSlack) + kTiny;
        limits_[slot] = limit < FLT_MAX ? limit : kInfinity;
        slopes_[slot] = std::min(query.slope * unit_, targets_.kMostFactor);
    }

    GPUKM_INLINE Floats handicapped(size_t r, size_t lane, size_t center_tile,
                                    float handicap) const {
        return multiply_add(load(&slopes_[center_tile * kTileLanes + lane]), broadcast(handicap),
                            load(&tile_.lower[r][lane]));
    }

    GPUKM_INLINE bool may_have_hits(size_t first, size_t center_tile) const {
        const float* handicaps = &targets_.handicaps[first];
        u32 any = 0;
        GPUKM_UNROLL
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>) {
            Floats least = broadcast(kInfinity);
            GPUKM_UNROLL
            for (size_t r = 0; r < kTileRows; r++)
                least = minimum(handicapped(r, lane, center_tile, handicaps[r]), least);
            any |= at_most(least, load(&limits_[center_tile * kTileLanes + lane]));
        }
        return any;
    }

    // Lists the tile's pairs that are within their limits, each as 32 r + lane, and counts them.
    size_t list_hits(const float* handicaps, size_t rows, size_t center_tile) {
        size_t count = 0;
        for (size_t r = 0; r < rows; r++) {
            u32 lanes = 0;
            GPUKM_UNROLL
            for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>) {
                const Floats limits = load(&limits_[center_tile * kTileLanes + lane]);
                lanes |= at_most(handicapped(r, lane, center_tile, handicaps[r]), limits) << lane;
            }
            lanes &= ~u32{0} >> (kTileLanes - width(center_tile));
            // Most rows have no hit or one, and a branch between those is hard to predict.
            do {
                hits_[count] = r * kTileLanes + std::countr_zero(lanes);
                count += lanes != 0;
            } while (lanes &= lanes - 1);
        }
        return count;
    }

    __attribute__((noinline)) void recheck(size_t first, size_t center_tile) {
        const size_t left = targets_.clusters.size() - first, rows = std::min(left, kTileRows);
        size_t count = list_hits(&targets_.handicaps[first], rows, center_tile);
        if (count > std::clamp<size_t>(means_.d, 24, 96)) {  // rechecks would cost more than a tile
            if (!direct_) direct_.emplace(centers(kDirect), means_.rounded);
            direct_->bound(&targets_.clusters[first], left, center_tile, tile_);
            count = list_hits(&targets_.handicaps[first], rows, center_tile);
        }
        for (const u32 hit : std::span(hits_, count)) {
            const size_t r = hit / kTileLanes, lane = hit % kTileLanes;
            decide(center_tile * kTileLanes + lane, targets_.clusters[first + r],
                   tile_.lower[r][lane]);
        }
    }

    GPUKM_INLINE void decide(size_t slot, u32 target, float lower) {
        MeanQuery<Real>& query = *queries_[slot];
        const double handicap = means_.handicaps[target], per_unit = 1 / unit_;
        if (!query.reaches(lower * per_unit, handicap)) return;
        if (means_.d > NarrowRows::kMostColumns) {  // 8 bits leave many that a direct sum rules out
            const Real *x = means_.mean(query.cluster), *y = means_.mean(target);
            lower = bounds_.lower(direct_squares(x, y, means_.d, targets_.centering.scale));
            if (!query.reaches(lower * per_unit, handicap)) return;
        }
        query.offer(target);
        refresh(slot);
    }

    const ClusterMeans<Real>& means_;
    const MeanTargets<Real>& targets_;
    const std::span<MeanQuery<Real>* const> queries_;
    const DirectBounds<Real> bounds_;
    const double unit_;
    Buffer<float> limits_, slopes_;  // [slot], in centred units
    std::optional<Centers<Real>> centers_;
    std::optional<DirectScreen<Real>> direct_;
    Tile tile_;
    u32 hits_[kTileRows * kTileLanes + 1];
};

}  // namespace gpukm::GPUKM_ISA
