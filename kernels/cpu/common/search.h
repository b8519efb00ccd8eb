// The one search loop: screen a tile, step to a finer screen while too many pairs are left, and
// recheck those. A *reducer* says which pairs of a query and a target are of interest, and
// collects them. Two drivers feed the loop its tiles:
//
//   centroid/center_search.h   each query is a tile's row, and meets all the targets, in panels
//   neighbors/index_search.h   each query is a panel's lane, and meets the targets of a tree
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <utility>

#include "common/base.h"
#include "common/screens.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// A reducer derives from this, and hides what it needs to. It must define:
//   limit(query)                    the greatest distance still of interest, or kAnswered
//   found(query, target, distance)  called for a pair within that limit
struct Reducer {
    static constexpr double kAnswered = -1;

    // If false, `found` gets the best lower bound that the screens have, and works on from there.
    static constexpr bool kNeedsDistance = true;

    // If true, a pair is within the limit when distance + slope(query) * penalty(target) is.
    // Neither may be negative, and the limit must allow for the rounding of that sum.
    static constexpr bool kHasPenalties = false;
    double slope(size_t) const { return 0; }
    double penalty(u32) const { return 0; }
    // A screen works in centred units, `unit` times the reference distance's. It multiplies the
    // penalty by this, and the slope by `unit` over this, so that neither leaves float32's range.
    double penalty_unit(double unit) const { return unit; }

    // A last test before a pair is rechecked, given a lower bound on its distance.
    bool wants_pair(size_t, u32, double) const { return true; }

    // Called before and after each batch of consecutive queries.
    void begin(Span) {}
    void finish(Span) {}
};

// A limit in float32 and centred units, rounded up.
GPUKM_INLINE float screen_limit(double limit, double unit) {
    return std::min<double>(limit * unit * (1 + kRoundingSlack) + kTiny, FLT_MAX);
}

// A slope or a penalty in float32. Lowering it is safe, and keeps their product finite.
GPUKM_INLINE float screen_factor(double factor) { return std::min(factor, 0x1p60); }

// Decides one pair that a tile has left, by ever finer bounds. `pairs` is as in `screen_tile`.
template <class Pairs>
GPUKM_INLINE void recheck(Screens& screens, Screen screen, const TilePlace& at, size_t r,
                          size_t lane, double lower, Pairs& pairs) {
    auto& reducer = pairs.reducer;
    const size_t query = pairs.query(r, lane), slot = at.panel * kTileLanes + lane;
    const u32 target = pairs.target(r, lane);
    const auto is_within = [&](double distance) {
        if (reducer.kHasPenalties) distance += reducer.slope(query) * reducer.penalty(target);
        return distance <= pairs.limit(r, lane);
    };
    for (;;) {
        if (!is_within(lower) || !reducer.wants_pair(query, target, lower)) return;
        if (screen != kAxes && screen != kInt8) break;
        screen = Screens::finer(screen);
        const Interval bounds = screens.refine(screen, at.rows[r], slot);
        lower = bounds.lower * screens.per_unit;
        // A pair that is probably within the limit needs its distance anyway, so it skips ahead.
        if (is_within((bounds.lower + bounds.upper) / 2 * screens.per_unit)) screen = kDirect;
    }
    if (reducer.kNeedsDistance && !(screen == kPrecise && screens.is_exact)) {
        lower = screens.distance(at.rows[r], slot);
        if (!is_within(lower)) return;
    }
    reducer.found(query, target, lower);
}

// The lanes of a tile's row whose bounds are within their limits.
template <class Pairs>
GPUKM_INLINE Lanes lanes_left(const Pairs& pairs, size_t r, const float* lower) {
    return lanes_at_most<float>([&](size_t lane) { return pairs.excess(r, lower, lane); },
                                all_are(0.0f));
}
template <class Pairs>
GPUKM_INLINE Lanes lanes_left(const Pairs& pairs, size_t r, const double* lower) {
    return pairs.within(r, lower);
}

// Most tiles leave no pair, which this finds with a single comparison.
template <class Pairs>
GPUKM_INLINE bool leaves_any(const Pairs& pairs, const Tile& tile) {
    Floats least_excess[2] = {broadcast(kInfinity), broadcast(kInfinity)};
    GPUKM_UNROLL
    for (size_t r = 0; r < kTileRows; r++) {
        GPUKM_UNROLL
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>) {
            Floats& own = least_excess[lane / kLanes<float> % 2];
            own = minimum(pairs.excess(r, tile.lower[r], lane), own);
        }
    }
    return at_most(minimum(least_excess[0], least_excess[1]), Floats{});
}

template <class Pairs, class Bound>
GPUKM_INLINE void recheck_row(Screens& screens, Screen screen, const TilePlace& at, size_t r,
                              Lanes lanes, const Bound* lower, Pairs& pairs) {
    const double per_unit = screen == kPrecise ? 1 : screens.per_unit;
    // The earlier rows may have changed the limits.
    if (lanes &= lanes_left(pairs, r, lower)) lanes &= pairs.wanted(r);
    for (; lanes; lanes &= lanes - 1) {
        const size_t lane = std::countr_zero(lanes);
        recheck(screens, screen, at, r, lane, lower[lane] * per_unit, pairs);
        pairs.refresh(r, lane);
    }
}

// What the float32 screens have left of a tile.
struct Survivors {
    Screen screen;  // the last one used, or kPrecise if that has yet to be
    bool any;
    Lanes lanes[kTileRows];
};

// The loop's first half. If `is_bounded`, the coarsest screen has filled the tile already. `pairs`
// is the driver's view of it, with the `reducer` and these functions of a row r of the tile:
// - query(r, lane), target(r, lane) and limit(r, lane).
// - listed(r): the lanes to search. wanted(r): those that the reducer wants by now.
// - excess(r, lower, lane): how far a vector of float32 bounds is above its limits.
// - within(r, lower): the lanes whose float64 bounds are within their limits.
// - refresh(r, lane): called after a pair's limit may have changed.
template <class Pairs>
GPUKM_INLINE void screen_tile(Screens& screens, const TilePlace& at, Tile& tile, bool is_bounded,
                              const Pairs& pairs, Survivors& left) {
    const size_t height = at.height();
    Screen& screen = left.screen = is_bounded ? screens.coarsest : screens.first_to_try();
    std::fill_n(left.lanes, kTileRows, kAllLanes);
    for (; screen != kPrecise; screen = Screens::finer(screen)) {
        if (!std::exchange(is_bounded, false)) screens.bound(screen, at, tile);
        size_t count = 0;
        if (height < kTileRows || leaves_any(pairs, tile))
            for (size_t r = 0; r < height; r++)
                count += std::popcount(left.lanes[r] &=
                                       pairs.listed(r) & lanes_left(pairs, r, tile.lower[r]));
        const bool failed = screens.leaves_too_many(screen, count, height);
        screens.note(screen, failed);
        if (failed) continue;
        if ((left.any = count) && screen == kAxes) screens.prefetch_codes(at, left.lanes);
        return;
    }
    left.any = true;
    for (size_t r = 0; r < height; r++) left.lanes[r] &= pairs.listed(r);
}

// The loop's second half. A driver may screen the next tile first, while the rows are fetched.
template <class Pairs>
GPUKM_INLINE void recheck_tile(Screens& screens, const TilePlace& at, const Tile& tile,
                               const Survivors& left, Pairs& pairs) {
    if (!left.any) return;
    PreciseTile precise;
    if (left.screen == kPrecise) screens.bound_precisely(at, left.lanes, precise);
    for (size_t r = 0; r < at.height(); r++) {
        if (!left.lanes[r]) continue;
        if (left.screen == kPrecise)
            recheck_row(screens, kPrecise, at, r, left.lanes[r], precise.lower[r], pairs);
        else
            recheck_row(screens, left.screen, at, r, left.lanes[r], tile.lower[r], pairs);
    }
}

}  // namespace gpukm::GPUKM_ISA
