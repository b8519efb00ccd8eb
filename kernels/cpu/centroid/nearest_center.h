// The exact nearest centre of each row in a batch: the search of common/search.h, specialised to
// keep Yinyang's bounds for the centres that it rules out.
//
// If a screen leaves a row too many of a panel, the finer screen redoes that panel. A duplicate of
// an earlier centre loses every tie, so once shortlists grow long, duplicates are left off them.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <span>
#include <utility>
#include <vector>

#include "centroid/bounds.h"
#include "centroid/centers.h"
#include "centroid/shortlists.h"
#include "common/base.h"
#include "common/panel_screens.h"
#include "common/quantize.h"
#include "common/screens.h"
#include "common/select.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class NearestCenter {
   public:
    NearestCenter(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds,
                  const CodedRows& coded, PairCounts& counts)
        : centers_(centers),
          labels_(bounds.labels),
          screens_(rows, centers, coded),
          lists_(rows, centers, bounds, screens_, counts),
          counts_(counts) {}

    // `bounded` means that the rows' labels and bounds are valid for these centres.
    void run(const u32* batch, size_t count, bool bounded) {
        if (!count) return;
        const bool has_axes = centers_.has_axes(), has_groups = centers_.groups > 1;
        batch_ = {batch, count};
        chosen_.resize(count), chosen_rows_.resize(count);
        first_slots_.assign(count, kNone), first_groups_.assign(count, kNone);
        lists_.start(batch, count, bounded && (has_axes || has_groups));
        // The likeliest centres come first: they tighten the threshold, which rules out others.
        if (has_axes) {
            if (bounded)
                for (size_t i = 0; i < count; i++) first_slots_[i] = slot_of_label(i);
            else
                guess_slots();
            bound_first_slots();
        } else if (bounded && has_groups) {
            screen_own_groups();
        }
        const float reach = has_axes && !bounded ? kWorthRefining : 1;
        for (size_t group = 0; group < centers_.groups; group++) {
            screen_group(group, list_where({0, count}, chosen_.data(), [&](size_t position) {
                             return int{first_groups_[position] != group} &
                                    (lists_.group_lower(position, group) <=
                                     lists_.threshold(position) * reach);
                         }));
        }
        for (const Screen screen : {kAxes, kInt8}) screen_retries(screen);
        lists_.decide(bounded);
    }

   private:
    static constexpr u32 kNone = UINT32_MAX;
    static constexpr int kManyTies = 4;  // this many survivors in a tile suggest duplicates
    // The leading axes' bounds are loose. Those within this factor of the threshold are refined,
    // or the row would keep too small a margin to be skipped in the next iterations.
    static constexpr float kWorthRefining = 1.1f;

    // A panel of which a screen left a row too many centres.
    struct Retry {
        u32 position, panel;
        float lower;
    };

    u32 slot_of_label(size_t position) const { return centers_.slot_of[labels_[batch_[position]]]; }

    // A screen does not write the vectors past a panel's last centre.
    Tile& tile_for(size_t panel) {
        if (centers_.width(panel) < kTileLanes)
            for (auto& row : tile_.lower) std::fill_n(row, kTileLanes, kInfinity);
        return tile_;
    }

    // The lanes of this panel but the row's first slot, which is on its shortlist already.
    GPUKM_INLINE Lanes other_lanes(size_t position, size_t panel) const {
        const u32 slot = first_slots_[position];
        return ~(Lanes{slot / kTileLanes == panel} << slot % kTileLanes);
    }

    // Finds each row's least bound on the leading axes, and each group's.
    void guess_slots() {
        std::vector<float> least_bounds(batch_.size(), kInfinity);
        for (size_t panel = 0; panel < centers_.count; panel++) {
            const size_t group = panel / centers_.panels_per_group;
            const bool starts_group = panel % centers_.panels_per_group == 0;
            Tile& tile = tile_for(panel);
            for (size_t top = 0; top < batch_.size(); top += kTileRows) {
                const TilePlace at{&batch_[top], batch_.size() - top, panel};
                screens_.bound(kAxes, at, tile);
                for (size_t r = 0, position = top; r < at.height(); r++, position++) {
                    const float lowest = least_above<kTileLanes>(tile.lower[r]);
                    float& bound = lists_.group_lower(position, group);
                    bound = starts_group ? lowest : std::min(bound, lowest);
                    const u32 slot =
                        panel * kTileLanes + std::countr_zero(lanes_within(tile.lower[r], lowest));
                    const u32 keep = -u32{lowest >= least_bounds[position]};  // with no branch
                    first_slots_[position] = (first_slots_[position] & keep) | (slot & ~keep);
                    least_bounds[position] = std::min(least_bounds[position], lowest);
                }
            }
        }
        counts_.screened += batch_.size() * centers_.k;
    }

    // The axes give no useful upper bound, so one centre's comes from all the columns.
    void bound_first_slots() {
        intervals_.resize(batch_.size());
        screens_.refine_pairs(batch_, first_slots_.data(), intervals_.data());
        lists_.reserve(batch_.size());
        for (size_t position = 0; position < batch_.size(); position++) {
            lists_.tighten(position, intervals_[position].upper);
            lists_.add(position, first_slots_[position], intervals_[position].lower);
        }
        counts_.refined += batch_.size();
    }

    void screen_own_groups() {
        heads_.assign(centers_.groups, kNone);
        links_.resize(batch_.size());
        for (size_t position = batch_.size(); position--;) {
            first_groups_[position] = centers_.group_of[slot_of_label(position)];
            links_[position] = std::exchange(heads_[first_groups_[position]], position);
        }
        for (size_t group = 0; group < centers_.groups; group++) {
            size_t count = 0;
            for (u32 position = heads_[group]; position != kNone; position = links_[position])
                chosen_[count++] = position;
            screen_group(group, count);
        }
    }

    // Screens the first `count` of the chosen rows.
    void screen_group(size_t group, size_t count) {
        if (!count) return;
        for (size_t i = 0; i < count; i++) {
            lists_.group_lower(chosen_[i], group) = kInfinity;
            chosen_rows_[i] = batch_[chosen_[i]];
        }
        const size_t first = group * centers_.panels_per_group;
        for (size_t panel = first;
             panel < std::min(centers_.count, first + centers_.panels_per_group); panel++) {
            if (repeats_ && repeats_[panel] == kAllLanes) {
                for (size_t i = 0; i < count; i++) lists_.group_lower(chosen_[i], group) = 0;
                continue;
            }
            const Screen screen = screens_.first_to_try();
            const size_t before = retries_[screen].size();
            screen_panel(screen, panel, count);
            if (count >= 2 * kTileRows)
                screens_.note(screen, 8 * (retries_[screen].size() - before) >= 7 * count);
            counts_.screened += count * centers_.width(panel);
        }
    }

    void screen_panel(Screen screen, size_t panel, size_t count) {
        if (screen != screens_.coarsest) counts_.refined += count * centers_.width(panel);
        if (screen == kAxes) return screen_by_axes(panel, count);
        centers_.width(panel) <= kTileLanes / 2 ? screen_lanes<kTileLanes / 2>(screen, panel, count)
                                                : screen_lanes<kTileLanes>(screen, panel, count);
    }

    // Centres within a row's threshold join its shortlist, and the smallest bound of the others
    // goes into the row's group bound.
    template <size_t kLanesUsed>
    void screen_lanes(Screen screen, size_t panel, size_t count) {
        const u32 first_slot = panel * kTileLanes;
        const size_t group = centers_.group_of[first_slot];
        Tile& tile = tile_for(panel);
        for (size_t top = 0; top < count; top += kTileRows) {
            const TilePlace at{&chosen_rows_[top], count - top, panel};
            screens_.bound(screen, at, tile);
            // In stages, so that a mispredicted branch does not hold up the other rows' arithmetic.
            const u32* positions = &chosen_[top];
            u32 hits = 0;
            float lowest[kTileRows];
            for (size_t r = 0; r < at.height(); r++) {
                lowest[r] = least_above<kLanesUsed>(tile.lower[r]);
                hits |= (lowest[r] <= lists_.threshold(positions[r])) << r;
            }
            Lanes survivors[kTileRows];
            float others[kTileRows];
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                const size_t lane =
                    std::countr_zero(lanes_within(tile.lower[r], lowest[r], kLanesUsed));
                const float threshold = lists_.tighten(
                    positions[r], screens_.upper(screen, at, r, first_slot + lane, lowest[r]));
                survivors[r] = lanes_within(tile.lower[r], threshold, kLanesUsed);
                others[r] = least_above<kLanesUsed>(tile.lower[r], threshold);
            }
            lists_.reserve(kTileRows * kTileLanes);
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                Lanes lanes = survivors[r] & other_lanes(positions[r], panel);
                if (!repeats_ && std::popcount(lanes) >= kManyTies) repeats_ = centers_.repeats();
                if (repeats_ && lanes & repeats_[panel])
                    lanes &= ~repeats_[panel], others[r] = lowest[r];
                if (screen == kInt8 && screens_.leaves_too_many(screen, std::popcount(lanes))) {
                    retries_[screen].push_back({positions[r], (u32)panel, lowest[r]});
                    lanes = 0, others[r] = kInfinity;
                }
                for (; lanes; lanes &= lanes - 1) {
                    const int lane = std::countr_zero(lanes);
                    lists_.add(positions[r], first_slot + lane, tile.lower[r][lane]);
                }
                lowest[r] = others[r];
            }
            for (size_t r = 0; r < at.height(); r++) {
                float& bound = lists_.group_lower(positions[r], group);
                bound = std::min(bound, lowest[r]);
            }
        }
    }

    // Lists the pairs that the leading axes leave, and then bounds those by all the columns. No
    // pair waits for another's result, so the processor overlaps them.
    void screen_by_axes(size_t panel, size_t count) {
        const size_t group = centers_.group_of[panel * kTileLanes];
        Tile& tile = tile_for(panel);
        size_t pairs = 0;
        for (size_t top = 0; top < count; top += kTileRows) {
            const TilePlace at{&chosen_rows_[top], count - top, panel};
            screens_.bound(kAxes, at, tile);
            if (pair_slots_.size() <= pairs + kTileRows * kTileLanes)
                for (auto* list : {&pair_positions_, &pair_rows_, &pair_slots_})
                    list->resize(2 * (pairs + kTileRows * kTileLanes));
            for (size_t r = 0; r < at.height(); r++) {
                const u32 position = chosen_[top + r];
                const float* lower = tile.lower[r];
                float limit = std::min(lists_.threshold(position) * kWorthRefining, FLT_MAX);
                Lanes lanes = lanes_within(lower, limit) & other_lanes(position, panel);
                if (screens_.leaves_too_many(kAxes, std::popcount(lanes))) [[unlikely]] {
                    lanes &= lanes_within(lower, limit = lists_.threshold(position));
                    if (screens_.leaves_too_many(kAxes, std::popcount(lanes))) {
                        retries_[kAxes].push_back(
                            {position, (u32)panel, least_above<kTileLanes>(lower)});
                        continue;
                    }
                }
                float& bound = lists_.group_lower(position, group);
                bound = std::min(bound, least_above<kTileLanes>(lower, limit));
                // Most rows have no pair or one, and a branch between those is hard to predict.
                do {
                    pair_positions_[pairs] = position, pair_rows_[pairs] = at.rows[r];
                    pair_slots_[pairs] = panel * kTileLanes + std::countr_zero(lanes);
                    pairs += lanes != 0;
                } while (lanes &= lanes - 1);
            }
        }
        intervals_.resize(pairs);
        screens_.refine_pairs({pair_rows_.data(), pairs}, pair_slots_.data(), intervals_.data());
        lists_.reserve(pairs);
        for (size_t i = 0; i < pairs; i++) {
            const auto [lower, upper] = intervals_[i];
            if (lower > lists_.tighten(pair_positions_[i], upper))
                lists_.rule_out(pair_positions_[i], pair_slots_[i], lower);
            else
                lists_.add(pair_positions_[i], pair_slots_[i], lower);
        }
        counts_.refined += pairs;
    }

    // The retries are grouped by panel, and a row occurs at most once in each such run.
    void screen_retries(Screen failed) {
        std::vector<Retry>& retries = retries_[failed];
        for (size_t next = 0; next < retries.size();) {
            const size_t panel = retries[next].panel;
            size_t count = 0;
            for (; next < retries.size() && retries[next].panel == panel; next++) {
                const Retry& retry = retries[next];
                if (retry.lower > lists_.threshold(retry.position)) {
                    lists_.rule_out(retry.position, panel * kTileLanes, retry.lower);
                } else {
                    chosen_[count] = retry.position;
                    chosen_rows_[count++] = batch_[retry.position];
                }
            }
            screen_panel(Screens::finer(failed), panel, count);
        }
        retries.clear();
    }

    const Centers<Real>& centers_;
    const i32* const labels_;
    PanelScreens<Real> screens_;
    Shortlists<Real> lists_;
    PairCounts& counts_;

    std::span<const u32> batch_;
    std::vector<u32> first_slots_, first_groups_;  // [position]: what it met first, or kNone
    std::vector<u32> heads_, links_;         // the positions by their own group, as linked lists
    std::vector<u32> chosen_, chosen_rows_;  // the positions that one step works on, and their rows
    std::vector<u32> pair_positions_, pair_rows_, pair_slots_;
    std::vector<Interval> intervals_;
    const Lanes* repeats_ = nullptr;        // `Centers::repeats`, once duplicates are suspected
    std::vector<Retry> retries_[kScreens];  // by the screen that failed
    Tile tile_;
};

}  // namespace gpukm::GPUKM_ISA
