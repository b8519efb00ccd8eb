// The exact nearest centre of each row in a batch.
//
// This is the search of common/search.h, specialised to keep Yinyang's bounds for the centres that
// it rules out.
//
// A centre joins a row's shortlist if its lower bound is within the row's threshold, the smallest
// upper bound so far. If a screen leaves a row too many of a panel, the finer screen redoes it. A
// shortlist of several is narrowed by direct sums, and what is left is decided by the reference
// distance. A duplicate of an earlier centre loses every tie, so once shortlists grow long,
// duplicates are left off them.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <stdexcept>
#include <utility>
#include <vector>

#include "centroid/bounds.h"
#include "centroid/centers.h"
#include "common/base.h"
#include "common/panel_screens.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/screens.h"
#include "common/select.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// How many (row, centre) pairs each stage worked on.
struct PairCounts {
    size_t screened = 0, refined = 0, rechecked = 0;
};

template <class Real>
class NearestCenter {
   public:
    NearestCenter(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds,
                  const CodedRows& coded, PairCounts& counts)
        : centers_(centers),
          bounds_(bounds),
          screens_(rows, centers, coded),
          counts_(counts),
          look_ahead_(RowReader<Real>(rows).look_ahead()) {}

    // `bounded` means that the rows' labels and bounds are valid for these centres.
    void run(const u32* batch, size_t count, bool bounded) {
        if (!count) return;
        start(batch, count, bounded);
        const size_t groups = centers_.groups;
        // A row's own group comes first: it tightens the threshold, which may rule out the others.
        if (bounded && groups > 1) screen_own_groups(count);
        for (size_t group = 0; group < groups; group++) {
            const RowState* states = states_.data();
            const float* group_lowers = &group_lower(0, group);
            screen_group(group, list_where({0, count}, chosen_.data(), [=](size_t position) {
                             return (states[position].own_group != group) &
                                    (group_lowers[position * groups] <= states[position].threshold);
                         }));
        }
        for (const Screen screen : {kAxes, kInt8}) screen_retries(screen);
        decide(count);
    }

   private:
    static constexpr u32 kNone = UINT32_MAX;
    static constexpr int kManyTies = 4;  // this many survivors in a tile suggest duplicates
    // The leading axes' bounds are loose. Those within this factor of the threshold are refined,
    // or the row would keep too small a margin to be skipped in the next iterations.
    static constexpr float kWorthRefining = 1.15f;

    // The search state of one row of the batch.
    struct RowState {
        float best;       // the least upper bound so far
        float threshold;  // `best` widened by the reserve; finite, to exclude empty slots
        u32 own_group;    // or kNone
        u32 shortlist;    // the head of its linked list of candidates, or kNone
    };
    struct Candidate {
        u32 slot;
        float lower;
        u32 previous;
    };
    // A panel of which a screen left a row too many centres.
    struct Retry {
        u32 position, panel;
        float lower;
    };

    // A lower bound on the distances to the group's centres that are not on the row's shortlist.
    GPUKM_INLINE float& group_lower(size_t position, size_t group) {
        return group_lowers_[position * centers_.groups + group];
    }

    GPUKM_INLINE void rule_out(size_t position, size_t slot, float lower) {
        float& bound = group_lower(position, centers_.group_of[slot]);
        bound = std::min(bound, lower);
    }

    GPUKM_INLINE void tighten(RowState& row, float upper) const {
        row.best = std::min(row.best, upper);
        float threshold = row.best;
        if (bounds_.reserve > 0) {
            threshold = upper_distance(threshold) + bounds_.reserve;
            threshold *= threshold;
        }
        row.threshold = std::min(threshold, FLT_MAX);
    }

    void start(const u32* batch, size_t count, bool bounded) {
        const size_t groups = centers_.groups;
        batch_ = batch;
        states_.resize(count), chosen_.resize(count), chosen_rows_.resize(count);
        group_lowers_.assign(count * groups, 0);
        listed_ = 0;
        for (size_t position = 0; position < count; position++) {
            const size_t row = batch[position];
            states_[position] = {kInfinity, FLT_MAX, kNone, kNone};
            if (!bounded || groups == 1) continue;
            states_[position].own_group = centers_.group_of[centers_.slot_of[bounds_.labels[row]]];
            const float* lower = bounds_.lower + row * groups;
            float* __restrict group_lowers = &group_lower(position, 0);
            for (size_t group = 0; group < groups; group++) {
                const float distance = std::max(lower[group], 0.0f);
                group_lowers[group] = distance * distance * (1 - kRoundingSlack) - kTiny;
            }
        }
    }

    void screen_own_groups(size_t count) {
        first_of_group_.assign(centers_.groups, kNone);
        next_of_group_.resize(count);
        for (size_t position = count; position--;)
            next_of_group_[position] =
                std::exchange(first_of_group_[states_[position].own_group], position);
        for (size_t group = 0; group < centers_.groups; group++) {
            size_t wanted = 0;
            for (u32 position = first_of_group_[group]; position != kNone;
                 position = next_of_group_[position])
                chosen_[wanted++] = position;
            screen_group(group, wanted, true);
        }
    }

    // `is_own` means that the rows' nearest centres are likely to be in this group.
    void screen_group(size_t group, size_t count, bool is_own = false) {
        if (!count) return;
        for (size_t i = 0; i < count; i++) {
            group_lower(chosen_[i], group) = kInfinity;
            chosen_rows_[i] = batch_[chosen_[i]];
        }
        const size_t first = group * centers_.panels_per_group;
        for (size_t panel = first;
             panel < std::min(centers_.count, first + centers_.panels_per_group); panel++) {
            if (repeats_ && repeats_[panel] == kAllLanes) {
                for (size_t i = 0; i < count; i++) group_lower(chosen_[i], group) = 0;
                continue;
            }
            const Screen screen = screens_.first_to_try();
            const size_t before = retries_[screen].size();
            screen_panel(screen, panel, count, is_own && panel == first);
            if (count >= 2 * kTileRows)
                screens_.note(screen, 8 * (retries_[screen].size() - before) >= 7 * count);
            counts_.screened += count * centers_.width(panel);
        }
    }

    void screen_panel(Screen screen, size_t panel, size_t count, bool is_own = false) {
        if (screen != screens_.coarsest) counts_.refined += count * centers_.width(panel);
        centers_.width(panel) <= kTileLanes / 2
            ? screen_lanes<kTileLanes / 2>(screen, panel, count, is_own)
            : screen_lanes<kTileLanes>(screen, panel, count, is_own);
    }

    // Screens the chosen rows against a panel. Centres within a row's threshold join its
    // shortlist, and the smallest bound of the others goes into the row's group bound.
    template <size_t kLanesUsed>
    void screen_lanes(Screen screen, size_t panel, size_t count, bool is_own) {
        const size_t group = centers_.group_of[panel * kTileLanes];
        const bool has_finer = screen == kAxes || screen == kInt8;
        const float reach = screen == kAxes ? kWorthRefining : 1;
        Tile tile;
        if (centers_.width(panel) < kLanesUsed)  // the screen may not write the last lanes
            for (auto& row : tile.lower) std::fill_n(row, kLanesUsed, kInfinity);
        for (size_t first = 0; first < count; first += kTileRows) {
            const TilePlace at{&chosen_rows_[first], count - first, panel};
            screens_.bound(screen, at, tile);
            // In stages, so that a mispredicted branch does not hold up the other rows' arithmetic.
            const u32* positions = &chosen_[first];
            u32 hits = 0;
            float lowest[kTileRows];
            for (size_t r = 0; r < at.height(); r++) {
                lowest[r] = least_above<kLanesUsed>(tile.lower[r]);
                hits |= (lowest[r] <= states_[positions[r]].threshold * reach) << r;
            }
            Lanes survivors[kTileRows];
            float others[kTileRows];
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                RowState& row = states_[positions[r]];
                const size_t lane =
                    std::countr_zero(lanes_within(tile.lower[r], lowest[r], kLanesUsed));
                if (screen == kAxes) {
                    if (is_own && r + kTileRows < at.count)
                        screens_.prefetch_row(kInt8, at.rows[r + kTileRows]);
                    refine_near<kLanesUsed>(row, at.rows[r], panel, lane, tile.lower[r]);
                } else {
                    tighten(row,
                            screens_.upper(screen, at, r, panel * kTileLanes + lane, lowest[r]));
                }
                survivors[r] = lanes_within(tile.lower[r], row.threshold, kLanesUsed);
                others[r] = least_above<kLanesUsed>(tile.lower[r], row.threshold);
            }
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                if (!repeats_ && screen != kAxes && std::popcount(survivors[r]) >= kManyTies)
                    repeats_ = centers_.repeats();
                if (repeats_ && survivors[r] & repeats_[panel]) {
                    survivors[r] &= ~repeats_[panel];
                    others[r] = lowest[r];
                }
                if (has_finer && screens_.leaves_too_many(screen, std::popcount(survivors[r]))) {
                    retries_[screen].push_back({positions[r], (u32)panel, lowest[r]});
                    lowest[r] = kInfinity;
                } else {
                    shortlist(states_[positions[r]], panel, tile.lower[r], survivors[r]);
                    lowest[r] = others[r];
                }
            }
            for (size_t r = 0; r < at.height(); r++)
                group_lower(positions[r], group) =
                    std::min(group_lower(positions[r], group), lowest[r]);
        }
    }

    // Replaces the leading axes' lowest bounds by those of all the columns, unless they are many.
    template <size_t kLanesUsed>
    GPUKM_INLINE void refine_near(RowState& state, u32 row, size_t panel, size_t lowest_lane,
                                  float* lower) {
        const auto refine_lane = [&](size_t lane) {
            const Interval bounds = screens_.refine(kInt8, row, panel * kTileLanes + lane);
            tighten(state, bounds.upper);
            counts_.refined++;
            return std::max(lower[lane], bounds.lower);
        };
        const float nearest = refine_lane(lowest_lane);
        const Lanes rest = ~(Lanes{1} << lowest_lane);
        Lanes lanes =
            rest &
            lanes_within(lower, std::min(state.threshold * kWorthRefining, FLT_MAX), kLanesUsed);
        if (screens_.leaves_too_many(kAxes, std::popcount(lanes)))
            lanes = rest & lanes_within(lower, state.threshold, kLanesUsed);
        lower[lowest_lane] = nearest;
        if (screens_.leaves_too_many(kAxes, std::popcount(lanes))) return;
        for (; lanes; lanes &= lanes - 1)
            lower[std::countr_zero(lanes)] = refine_lane(std::countr_zero(lanes));
    }

    GPUKM_INLINE void shortlist(RowState& row, size_t panel, const float* lowers, u32 lanes) {
        if (candidates_.size() < listed_ + kTileLanes) candidates_.resize(2 * listed_ + kTileLanes);
        for (; lanes; lanes &= lanes - 1) {
            const int lane = std::countr_zero(lanes);
            candidates_[listed_] = {u32(panel * kTileLanes + lane), lowers[lane], row.shortlist};
            row.shortlist = listed_++;
        }
    }

    // The retries are grouped by panel, and a row occurs at most once in each such run.
    void screen_retries(Screen failed) {
        std::vector<Retry>& retries = retries_[failed];
        for (size_t next = 0; next < retries.size();) {
            const size_t panel = retries[next].panel;
            size_t count = 0;
            for (; next < retries.size() && retries[next].panel == panel; next++) {
                const Retry& retry = retries[next];
                if (retry.lower > states_[retry.position].threshold) {
                    rule_out(retry.position, panel * kTileLanes, retry.lower);
                } else {
                    chosen_[count] = retry.position;
                    chosen_rows_[count++] = batch_[retry.position];
                }
            }
            screen_panel(Screens::finer(failed), panel, count);
        }
        retries.clear();
    }

    // Takes the candidates above `limit` off the shortlist, and says how many are left.
    GPUKM_INLINE size_t prune_shortlist(size_t position, float limit) {
        size_t left = 0;
        for (u32* link = &states_[position].shortlist; *link != kNone;) {
            Candidate& candidate = candidates_[*link];
            if (candidate.lower > limit) {
                rule_out(position, candidate.slot, candidate.lower);
                *link = candidate.previous;
            } else {
                link = &candidate.previous;
                left++;
            }
        }
        return left;
    }

    void decide(size_t count) {
        const size_t undecided = list_where({0, count}, chosen_.data(), [&](size_t position) {
            return prune_shortlist(position, states_[position].threshold) > 1;
        });
        for (size_t i = 0; i < undecided + look_ahead_; i++) {
            if (i < undecided) screens_.prefetch_row(kDirect, batch_[chosen_[i]]);
            if (i < look_ahead_) continue;
            const size_t position = chosen_[i - look_ahead_];
            if (centers_.screen == kInt8 || centers_.screen == kSparse) refine_shortlist(position);
            if (prune_shortlist(position, states_[position].best) > 1) recheck_shortlist(position);
        }
        distances_.resize(group_lowers_.size());
        for (size_t i = 0; i < group_lowers_.size(); i++)
            distances_[i] = lower_distance(group_lowers_[i]);
        for (size_t position = 0; position < count; position++) write_result(position);
    }

    // By direct sums. A sparse row needs that only where its screen has cancelled, as it shares
    // large values with the centre.
    void refine_shortlist(size_t position) {
        RowState& row = states_[position];
        const bool is_sparse = centers_.screen == kSparse;
        for (u32 at = row.shortlist; at != kNone; at = candidates_[at].previous) {
            Candidate& candidate = candidates_[at];
            if (is_sparse &&
                !(candidate.lower < kCancelled * centers_.screen_norms[candidate.slot]))
                continue;
            const Interval bounds =
                screens_.refine(is_sparse ? kSparse : kDirect, batch_[position], candidate.slot);
            candidate.lower = std::max(candidate.lower, bounds.lower);
            row.best = std::min(row.best, bounds.upper);
            counts_.refined++;
        }
    }

    // Leaves one candidate: the nearest by the reference distance, ties to the lowest index.
    void recheck_shortlist(size_t position) {
        u32 winner = kNone;
        std::pair<double, i32> nearest;
        for (u32 at = states_[position].shortlist; at != kNone; at = candidates_[at].previous) {
            const u32 slot = candidates_[at].slot;
            const std::pair<double, i32> candidate{screens_.distance(batch_[position], slot),
                                                   centers_.center_in[slot]};
            u32 loser = at;
            if (winner == kNone || candidate < nearest)
                nearest = candidate, std::swap(winner, loser);
            if (loser != kNone)
                rule_out(position, candidates_[loser].slot, candidates_[loser].lower);
            counts_.rechecked++;
        }
        states_[position].shortlist = winner;
    }

    GPUKM_INLINE void write_result(size_t position) {
        const size_t row = batch_[position], groups = centers_.groups;
        const u32 winner = states_[position].shortlist;
        // There is none only if the row has changed since its bounds or codes were made.
        if (winner == kNone)
            throw std::invalid_argument("X changed during the fit: it must stay as it is");
        bounds_.labels[row] = centers_.center_in[candidates_[winner].slot];
        bounds_.upper[row] = upper_distance(states_[position].best);
        const float* distances = &distances_[position * groups];
        float* __restrict lower = bounds_.lower + row * groups;
        for (size_t group = 0; group < groups; group++) lower[group] = distances[group];
    }

    const Centers<Real>& centers_;
    const Bounds bounds_;
    PanelScreens<Real> screens_;
    PairCounts& counts_;
    const size_t look_ahead_;

    const u32* batch_ = nullptr;
    std::vector<RowState> states_;
    std::vector<float> group_lowers_, distances_;  // [position, group]: squared, and their roots
    std::vector<u32> chosen_, chosen_rows_;  // the positions that one step works on, and their rows
    // The positions by their own group, as linked lists.
    std::vector<u32> first_of_group_, next_of_group_;
    std::vector<Candidate> candidates_;  // every shortlist, as linked lists
    size_t listed_ = 0;
    const u32* repeats_ = nullptr;          // `Centers::repeats`, once duplicates are suspected
    std::vector<Retry> retries_[kScreens];  // by the screen that failed
};

}  // namespace gpukm::GPUKM_ISA
