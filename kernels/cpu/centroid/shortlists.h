// What a search for the nearest centre knows of each row of a batch, and how it finally decides.
//
// A centre joins a row's shortlist if its lower bound is within the row's threshold, the smallest
// upper bound so far. Any other centre's bound goes into that of its group. A shortlist of several
// is narrowed by direct sums, and what is left is decided by the reference distance.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <stdexcept>
#include <utility>
#include <vector>

#include "centroid/bounds.h"
#include "centroid/centers.h"
#include "common/base.h"
#include "common/panel_screens.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/select.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// How many (row, centre) pairs each stage worked on.
struct PairCounts {
    size_t screened = 0, refined = 0, rechecked = 0;
};

// A row is known by its *position* in the batch.
template <class Real>
class Shortlists {
   public:
    Shortlists(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds,
               PanelScreens<Real>& screens, PairCounts& counts)
        : centers_(centers),
          bounds_(bounds),
          screens_(screens),
          counts_(counts),
          look_ahead_(RowReader<Real>(rows).look_ahead()) {}

    // With `bounded`, the groups' bounds start as the stored ones, and otherwise as zero.
    void start(const u32* batch, size_t count, bool bounded) {
        const size_t groups = centers_.groups;
        batch_ = batch, listed_ = 0;
        states_.assign(count, {kInfinity, FLT_MAX, kNone});
        if (!bounded) return group_lowers_.assign(count * groups, 0);
        group_lowers_.resize(count * groups + kLanes<float>);
        for (size_t position = 0; position < count; position++) {
            const float* lower = bounds_.lower + batch[position] * groups;
            for (size_t group = 0; group < groups; group += kLanes<float>) {
                const Floats distances =
                    maximum(load_upto(lower + group, groups - group), Floats{});
                store(&group_lower(position, group),
                      distances * distances * (1 - kRoundingSlack) - kTiny);
            }
        }
    }

    float threshold(size_t position) const { return states_[position].threshold; }

    // A lower bound on the distances to the group's centres that are not on the row's shortlist.
    GPUKM_INLINE float& group_lower(size_t position, size_t group) {
        return group_lowers_[position * centers_.groups + group];
    }

    GPUKM_INLINE void rule_out(size_t position, size_t slot, float lower) {
        float& bound = group_lower(position, centers_.group_of[slot]);
        bound = std::min(bound, lower);
    }

    // Takes note of an upper bound, and returns the row's threshold.
    GPUKM_INLINE float tighten(size_t position, float upper) {
        RowState& row = states_[position];
        float threshold = row.best = std::min(row.best, upper);
        if (bounds_.reserve > 0) {
            threshold = upper_distance(threshold) + bounds_.reserve;
            threshold *= threshold;
        }
        return row.threshold = std::min(threshold, FLT_MAX);
    }

    // Makes room for so many calls of `add`.
    GPUKM_INLINE void reserve(size_t count) {
        if (candidates_.size() < listed_ + count) candidates_.resize(2 * listed_ + count);
    }

    GPUKM_INLINE void add(size_t position, u32 slot, float lower) {
        candidates_[listed_] = {slot, lower, states_[position].shortlist};
        states_[position].shortlist = listed_++;
    }

    // Writes each row's label and bounds.
    void decide(bool bounded) {
        const size_t count = states_.size();
        undecided_.resize(count);
        size_t undecided = list_where({0, count}, undecided_.data(), [&](size_t position) {
            return prune_shortlist(position, states_[position].threshold) > 1;
        });
        if (centers_.screen == kInt8 && centers_.d >= kLeastCompared && !bounds_.reserve) {
            const auto first = undecided_.begin();
            undecided = std::remove_if(first, first + undecided,
                                       [&](size_t position) {
                                           return (!bounded || is_restless(position)) &&
                                                  settle_by_differences(position);
                                       }) -
                        first;
        }
        for (size_t i = 0; i < undecided + look_ahead_; i++) {
            if (i < undecided) screens_.prefetch_row(batch_[undecided_[i]]);
            if (i < look_ahead_) continue;
            const size_t position = undecided_[i - look_ahead_];
            if (centers_.screen == kInt8 || centers_.screen == kSparse) refine_shortlist(position);
            if (prune_shortlist(position, states_[position].best) > 1) recheck_shortlist(position);
        }
        for (float& bound : group_lowers_) bound = lower_distance(bound);
        for (size_t position = 0; position < count; position++) write_result(position);
    }

   private:
    static constexpr u32 kNone = UINT32_MAX;

    static constexpr size_t kLeastCompared = 256;  // columns; a shorter row is quickly read

    struct RowState {
        float best;       // the least upper bound so far
        float threshold;  // `best` widened by the reserve; finite, to exclude empty slots
        u32 shortlist;    // the head of its linked list of candidates, or kNone
    };
    struct Candidate {
        u32 slot;
        float lower;
        u32 previous;
    };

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

    // Whether the centres move so fast that even tight bounds would fail within four iterations.
    bool is_restless(size_t position) const {
        const RowState& row = states_[position];
        const Candidate& any = candidates_[row.shortlist];
        const float drift = centers_.drift[centers_.center_in[any.slot]] +
                            centers_.group_drift[centers_.group_of[any.slot]];
        return 4 * drift * 2 * std::sqrt(row.best) > row.best - any.lower;
    }

    // Compares the candidates in pairs, and says whether that leaves one.
    bool settle_by_differences(size_t position) {
        u32& leader = states_[position].shortlist;
        for (u32 next; (next = candidates_[leader].previous) != kNone;) {
            Candidate &a = candidates_[leader], &b = candidates_[next];
            const Interval gap = screens_.difference(batch_[position], a.slot, b.slot);
            counts_.refined++;
            if (gap.lower > 0) {
                rule_out(position, b.slot, b.lower);
                a.previous = b.previous;
            } else if (gap.upper < 0) {
                rule_out(position, a.slot, a.lower);
                leader = next;
            } else {
                return false;
            }
        }
        return true;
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
        const float* distances = &group_lower(position, 0);
        float* __restrict lower = bounds_.lower + row * groups;
        for (size_t group = 0; group < groups; group++) lower[group] = distances[group];
    }

    const Centers<Real>& centers_;
    const Bounds bounds_;
    PanelScreens<Real>& screens_;
    PairCounts& counts_;
    const size_t look_ahead_;

    const u32* batch_ = nullptr;
    std::vector<RowState> states_;
    std::vector<float> group_lowers_;    // [position, group]: squared, until `decide` takes roots
    std::vector<Candidate> candidates_;  // every shortlist, as linked lists
    size_t listed_ = 0;
    std::vector<u32> undecided_;
};

}  // namespace gpukm::GPUKM_ISA
