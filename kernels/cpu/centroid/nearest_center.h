// The exact nearest centre of each row in a batch.
//
// A screen bounds the distances a tile at a time. A centre joins a row's shortlist if its lower
// bound is within the row's threshold, the smallest upper bound so far. If the 8-bit screen rules
// out too little of a centre tile, the direct screen redoes that tile. A shortlist of several is
// narrowed by direct sums, and what is left is decided by the reference distance. A duplicate of an
// earlier centre loses every tie, so once shortlists grow long, duplicates are left off them.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "centroid/bounds.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/screen_direct.h"
#include "common/select.h"

namespace gpukm::GPUKM_ISA {

// How many (row, centre) pairs each stage worked on.
struct PairCounts {
    size_t screened = 0, refined = 0, rechecked = 0;
};

template <class Real, class Screen>
class NearestCenter {
   public:
    NearestCenter(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds,
                  Screen& screen, PairCounts& counts)
        : rows_(rows),
          centers_(centers),
          bounds_(bounds),
          screen_(screen),
          counts_(counts),
          reader_(rows),
          direct_bounds_(rows.d),
          reference_(rows, centers.values.data(), centers.norms.data(), centers.manhattan) {}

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
        if (!retries_.empty()) screen_retries();
        decide(count);
    }

   private:
    static constexpr u32 kNone = UINT32_MAX;
    static constexpr int kTooMany = 12;  // this many rechecks cost as much as screening a tile
    static constexpr int kManyTies = 4;  // this many survivors in a tile suggest duplicates
    // After the 8-bit screen fails on nearly every row, this many centre tiles skip it.
    static constexpr int kBypass = 7;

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
    // A centre tile on which the 8-bit screen left a row too many centres.
    struct Retry {
        u32 position, center_tile;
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
            screen_group(group, wanted);
        }
    }

    void screen_group(size_t group, size_t count) {
        for (size_t i = 0; i < count; i++) {
            group_lower(chosen_[i], group) = kInfinity;
            chosen_rows_[i] = batch_[chosen_[i]];
        }
        const size_t first = group * centers_.tiles_per_group;
        for (size_t center_tile = first;
             center_tile < std::min(centers_.center_tiles, first + centers_.tiles_per_group);
             center_tile++) {
            if (repeats_ && std::popcount(repeats_[center_tile]) == int{kTileLanes}) {
                for (size_t i = 0; i < count; i++) group_lower(chosen_[i], group) = 0;
                continue;
            }
            if (tiles_to_bypass_ && count) {
                tiles_to_bypass_--;
                screen_finely(center_tile, count);
            } else {
                const size_t before = retries_.size();
                screen_center_tile(screen_, center_tile, count);
                if (count >= 2 * kTileRows && 8 * (retries_.size() - before) >= 7 * count)
                    tiles_to_bypass_ = kBypass;
            }
            counts_.screened += count * centers_.width(center_tile);
        }
    }

    void screen_finely(size_t center_tile, size_t count) {
        if (!finer_) finer_.emplace(centers_, rows_);
        screen_center_tile(*finer_, center_tile, count);
        counts_.refined += count * centers_.width(center_tile);
    }

    template <class AnyScreen>
    void screen_center_tile(AnyScreen& screen, size_t center_tile, size_t count) {
        centers_.width(center_tile) <= kTileLanes / 2
            ? screen_lanes<kTileLanes / 2>(screen, center_tile, count)
            : screen_lanes<kTileLanes>(screen, center_tile, count);
    }

    // Screens the chosen rows against a centre tile. Centres within a row's threshold join its
    // shortlist, and the smallest bound of the others goes into the row's group bound.
    template <size_t kLanesUsed, class AnyScreen>
    void screen_lanes(AnyScreen& screen, size_t center_tile, size_t count) {
        const size_t group = centers_.group_of[center_tile * kTileLanes];
        Tile tile;
        for (size_t first = 0; first < count; first += kTileRows) {
            screen.bound(&chosen_rows_[first], count - first, center_tile, tile);
            // In stages, so that a mispredicted branch does not hold up the other rows' arithmetic.
            const u32* positions = &chosen_[first];
            u32 hits = 0;
            float lowest[kTileRows];
            const size_t present = std::min(kTileRows, count - first);
            for (size_t r = 0; r < present; r++) {
                lowest[r] = least_above<kLanesUsed>(tile.lower[r]);
                hits |= (lowest[r] <= states_[positions[r]].threshold) << r;
            }
            u32 survivors[kTileRows];
            float others[kTileRows];
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                RowState& row = states_[positions[r]];
                const int nearest_lane =
                    std::countr_zero(lanes_within(tile.lower[r], kLanesUsed, lowest[r]));
                tighten(row, screen.upper(r, center_tile * kTileLanes + nearest_lane, lowest[r]));
                survivors[r] = lanes_within(tile.lower[r], kLanesUsed, row.threshold);
                others[r] = least_above<kLanesUsed>(tile.lower[r], row.threshold);
            }
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                if (!repeats_ && std::popcount(survivors[r]) >= kManyTies)
                    repeats_ = centers_.repeats();
                if (repeats_ && survivors[r] & repeats_[center_tile]) {
                    survivors[r] &= ~repeats_[center_tile];
                    others[r] = lowest[r];
                }
                if (AnyScreen::kCoarse && std::popcount(survivors[r]) >= kTooMany) {
                    retries_.push_back({positions[r], (u32)center_tile, lowest[r]});
                    lowest[r] = kInfinity;
                } else {
                    shortlist(states_[positions[r]], center_tile, tile.lower[r], survivors[r]);
                    lowest[r] = others[r];
                }
            }
            for (size_t r = 0; r < present; r++)
                group_lower(positions[r], group) =
                    std::min(group_lower(positions[r], group), lowest[r]);
        }
    }

    GPUKM_INLINE void shortlist(RowState& row, size_t center_tile, const float* lowers, u32 lanes) {
        if (candidates_.size() < listed_ + kTileLanes) candidates_.resize(2 * listed_ + kTileLanes);
        for (; lanes; lanes &= lanes - 1) {
            const int lane = std::countr_zero(lanes);
            candidates_[listed_] = {u32(center_tile * kTileLanes + lane), lowers[lane],
                                    row.shortlist};
            row.shortlist = listed_++;
        }
    }

    // The retries are grouped by centre tile, and a row occurs at most once in each such run.
    void screen_retries() {
        for (size_t next = 0; next < retries_.size();) {
            const size_t center_tile = retries_[next].center_tile;
            size_t count = 0;
            for (; next < retries_.size() && retries_[next].center_tile == center_tile; next++) {
                const Retry& retry = retries_[next];
                if (retry.lower > states_[retry.position].threshold) {
                    rule_out(retry.position, center_tile * kTileLanes, retry.lower);
                } else {
                    chosen_[count] = retry.position;
                    chosen_rows_[count++] = batch_[retry.position];
                }
            }
            screen_finely(center_tile, count);
        }
        retries_.clear();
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
        const size_t look_ahead = reader_.look_ahead();
        for (size_t i = 0; i < undecided + look_ahead; i++) {
            if (i < undecided) reader_.prefetch_row(batch_[chosen_[i]]);
            if (i < look_ahead) continue;
            const size_t position = chosen_[i - look_ahead];
            if (Screen::kCoarse) refine(position);
            if (rows_.sparse()) refine_cancelled(position);
            if (prune_shortlist(position, states_[position].best) > 1) recheck(position);
        }
        distances_.resize(group_lowers_.size());
        for (size_t i = 0; i < group_lowers_.size(); i++)
            distances_[i] = lower_distance(group_lowers_[i]);
        for (size_t position = 0; position < count; position++) write_result(position);
    }

    void refine(size_t position) {
        RowState& row = states_[position];
        const Real* x = reader_[batch_[position]];
        for (u32 at = row.shortlist; at != kNone; at = candidates_[at].previous) {
            Candidate& candidate = candidates_[at];
            const Real* c = &centers_.values[centers_.center_in[candidate.slot] * rows_.d];
            candidate.lower =
                direct_bounds_.lower(direct_squares(x, c, rows_.d, centers_.centering.scale));
            row.best = std::min(row.best, direct_bounds_.upper(candidate.lower));
            counts_.refined++;
        }
    }

    // If a sparse row shares large values with the centres, cancellation makes its screen useless.
    void refine_cancelled(size_t position) {
        RowState& row = states_[position];
        const SparseRow<Real> x(rows_, batch_[position]);
        for (u32 at = row.shortlist; at != kNone; at = candidates_[at].previous) {
            Candidate& candidate = candidates_[at];
            if (!(candidate.lower < kCancelled * centers_.slot_norms[candidate.slot])) continue;
            const auto [lower, upper] =
                reference_.cancelling(centers_.center_in[candidate.slot]).bounds(x);
            const float below = lower * centers_.unit() * (1 - kRoundingSlack) - kTiny,
                        above = upper * centers_.unit() * (1 + kRoundingSlack) + kTiny;
            candidate.lower = std::max(candidate.lower, std::min(below, kHuge));
            row.best = std::min(row.best, above);
            counts_.refined++;
        }
    }

    // Leaves one candidate: the nearest by the reference distance, ties to the lowest index. A
    // centre that a user has set to NaN counts as infinitely far.
    void recheck(size_t position) {
        reference_.select(batch_[position]);
        u32 winner = kNone;
        std::pair<double, i32> nearest;
        for (u32 at = states_[position].shortlist; at != kNone; at = candidates_[at].previous) {
            const i32 center = centers_.center_in[candidates_[at].slot];
            const std::pair<double, i32> candidate{std::fmin(reference_.to(center), kInfinity),
                                                   center};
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

    const Rows& rows_;
    const Centers<Real>& centers_;
    const Bounds bounds_;
    Screen& screen_;
    PairCounts& counts_;
    RowReader<Real> reader_;
    const DirectBounds<Real> direct_bounds_;
    Reference<Real> reference_;
    std::optional<DirectScreen<Real>> finer_;

    const u32* batch_ = nullptr;
    std::vector<RowState> states_;
    std::vector<float> group_lowers_, distances_;  // [position, group]: squared, and their roots
    std::vector<u32> chosen_, chosen_rows_;  // the positions that one step works on, and their rows
    // The positions by their own group, as linked lists.
    std::vector<u32> first_of_group_, next_of_group_;
    std::vector<Candidate> candidates_;  // every shortlist, as linked lists
    size_t listed_ = 0;
    int tiles_to_bypass_ = 0;
    const u32* repeats_ = nullptr;  // `Centers::repeats`, once duplicates are suspected
    std::vector<Retry> retries_;
};

}  // namespace gpukm::GPUKM_ISA
