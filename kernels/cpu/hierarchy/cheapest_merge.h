// The reducer for each cluster's cheapest merge. The search bounds the squared distances between
// rounded means, and the exact cost decides among those that are left.
#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/tile.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/mean_index.h"
#include "hierarchy/pair_table.h"
#include "neighbors/query_batch.h"
#include "neighbors/query_block.h"

namespace gpukm::GPUKM_ISA {

// The constants of gpukm/backends/mean_bound.py.
struct MeanError {
    double share, tiny, shrink;
};

class CheapestMerge : public IndexReducer {
   public:
    static constexpr bool kKeepsNearest = true, kHasPenalties = true, kNeedsDistance = false;

    CheapestMerge(const MeanIndex& index, const QueryList& list, const MeanError& error,
                  double* costs, i32* nearest)
        : index_(index),
          means_(index.means),
          positions_(list.numbers),
          error_(error),
          costs_(costs),
          nearest_(nearest) {}

    void begin(Span span) {
        first_ = span.first;
        answers_.assign(span.end - span.first, {});
        for (size_t query = span.first; query < span.end; query++)
            for (const i32 hint : means_.hints[cluster_of(query)])
                if (hint >= 0) offer(query, means_.heir_of(hint));
    }

    // The results are in the order of the queries that `MeanIndex::list` was given.
    void finish(Span span) {
        for (size_t query = span.first; query < span.end; query++) {
            const size_t place = index_.places[positions_[query]];
            const Answer& answer = answers_[query - first_];
            std::tie(costs_[place], nearest_[place]) = answer.best;
            means_.hints[cluster_of(query)] = {answer.best.second, answer.second.second};
        }
    }

    double limit(size_t query) const { return answers_[query - first_].reach.limit; }
    double slope(size_t query) const { return answers_[query - first_].reach.slope; }
    double penalty(u32 target) const { return index_.penalties[target]; }
    double node_penalty(size_t node) const { return index_.node_penalties[node]; }
    double penalty_unit(double unit) const { return means_.linkage == kWard ? 1 : unit; }

    Lanes wants_node(const QueryBlock&, size_t node) const {
        return node_penalty(node) == kAbsorbed ? 0 : kAllLanes;
    }
    Lanes wants_target(const QueryBlock&, u32 target) const {
        return -Lanes{penalty(target) != kAbsorbed};
    }
    bool wants_pair(size_t query, u32 target, double) const {
        return is_new(query, index_.clusters[target]);
    }

    void found(size_t query, u32 target, double) { offer(query, index_.clusters[target]); }

   private:
    i32 cluster_of(size_t query) const { return index_.clusters[positions_[query]]; }

    bool is_new(size_t query, i32 other) const {
        const Answer& answer = answers_[query - first_];
        return other != cluster_of(query) && other != answer.best.second &&
               other != answer.second.second;
    }

    void offer(size_t query, i32 other) {
        if (!is_new(query, other)) return;
        const i32 own = cluster_of(query);
        const double cost = means_.cost(own, other);
        Answer& answer = answers_[query - first_];
        answer.second = std::min(answer.second, {cost, other});
        if (answer.second > answer.best) return;
        std::swap(answer.best, answer.second);
        // The exact squared distance r² is at most the cost, and a screen sees at most
        // (r + shift)². `shrink` leaves room for every rounding here but that of a penalty of
        // nearly a half, which the last term of Ward's limit covers.
        const double shift = error_.share * means_.lengths[own] + error_.tiny;
        const double most = cost / error_.shrink, blur = shift * (2 * std::sqrt(most) + shift);
        answer.reach = means_.linkage == kWard
                           ? Reach{blur + most * (0.5 + 0.5 / means_.sizes[own] + 0x1p-48), most}
                           : Reach{blur + (most - means_.variances[own]), 1};
    }

    struct Reach {
        double limit, slope;
    };
    struct Answer {
        Reach reach{kNoLimit, 0};
        std::pair<double, i32> best{kNoLimit, -1}, second = best;  // a cost and a cluster
    };

    const MeanIndex& index_;
    ClusterMeans& means_;
    const i32* const positions_;
    const MeanError error_;
    double* const costs_;
    i32* const nearest_;
    size_t first_ = 0;
    std::vector<Answer> answers_;
};

}  // namespace gpukm::GPUKM_ISA
