// What a hierarchy's last search found for each cluster, and whether that still holds.
// gpukm/backends/numpy/graphs/nearest_clusters.py is the twin, and describes the steps.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/marks.h"
#include "common/threads.h"
#include "common/union_find.h"

namespace gpukm {

class NearestClusters {
   public:
    using Clusters = std::span<const i32>;

    const size_t m;

    NearestClusters(const Threads& threads, size_t m, i32* parents, double* heights)
        : m(m),
          threads_(threads),
          parents_(parents),
          heights_(heights),
          states_(m),
          changed_(m),
          marks_(m) {
        threads.for_each(m, 5, [&](size_t cluster) {
            states_[cluster] = {0, 0, kNever, ~u64{cluster}}, changed_[cluster] = 0;
        });
    }

    void record(Clusters queries, const double* costs, const i32* nearest) {
        threads_.for_each(queries.size(), 4, [&](size_t i) {
            State& own = states_[queries[i]];
            own.cost = costs[i], own.nearest = nearest[i], own.searched = round_;
        });
    }

    std::pair<std::vector<i32>, std::vector<i32>> mutual_pairs(Clusters queries) {
        threads_.for_each(queries.size(), 8, [&](size_t i) {
            const State& own = states_[queries[i]];
            State& target = states_[own.nearest];
            if (own.cost < target.cost || (own.cost == target.cost && queries[i] < target.nearest))
                store_shared(target.searched, kNever);
        });
        step_++;
        threads_.for_each(queries.size(), 15, [&](size_t i) {
            const i32 query = queries[i], target = states_[query].nearest;
            if (states_[target].nearest == query && !is_stale(target))
                marks_.add(std::min(query, target));
            else
                follow(target, query);
        });
        std::vector<i32> kept = marks_.take(), absorbed(kept.size());
        for (size_t i = 0; i < kept.size(); i++) absorbed[i] = states_[kept[i]].nearest;
        return {std::move(kept), std::move(absorbed)};
    }

    std::vector<i32> end_round(Clusters queries, Clusters kept, const i32* absorbed) {
        round_++;
        threads_.for_each(kept.size(), 20, [&](size_t i) {
            const i32 one = kept[i], other = absorbed[i];
            heights_[one] = heights_[other] =
                std::max({states_[one].cost, heights_[one], heights_[other]});
            parents_[other] = one, changed_[one] = round_, changed_[other] = kAbsorbed;
        });
        threads_.for_each(kept.size(), 40, [&](size_t i) {
            for (const i32 end : {kept[i], follower(kept[i]), follower(absorbed[i])})
                if (needs_search(end)) marks_.add(end);
        });
        threads_.for_each(queries.size(), 15, [&](size_t i) {
            if (const i32 end = states_[queries[i]].nearest; needs_search(end)) marks_.add(end);
        });
        return marks_.take();
    }

    std::vector<i32> stale() {
        threads_.for_each(m, 2, [&](size_t each) {
            if (needs_search(each)) marks_.add(each);
        });
        return marks_.take();
    }

    std::vector<i32> end_of_chain(i32 cluster) {
        for (step_++; !is_stale(cluster); cluster = states_[cluster].nearest)
            follow(states_[cluster].nearest, cluster);
        return {cluster};
    }

   private:
    static constexpr i32 kNever = -1, kAbsorbed = INT32_MAX;

    struct State {
        double cost;
        i32 nearest, searched;
        u64 follower;  // inverted: the step that set it in the high half, and the cluster
    };

    // The latest step wins, and within it the highest cluster, whatever the threads' timing.
    void follow(i32 target, u32 cluster) {
        lower_shared(states_[target].follower, ~(step_ << 32 | cluster));
    }
    i32 follower(i32 cluster) const { return ~states_[cluster].follower; }

    bool is_stale(i32 cluster) const {
        return states_[cluster].searched < changed_[states_[cluster].nearest];
    }
    bool needs_search(i32 cluster) const {
        return changed_[cluster] != kAbsorbed && is_stale(cluster);
    }

    const Threads threads_;
    i32* const parents_;
    double* const heights_;
    const Unset<State> states_;
    const Unset<i32> changed_;
    Marks marks_;
    i32 round_ = 0;
    u64 step_ = 0;
};

}  // namespace gpukm
