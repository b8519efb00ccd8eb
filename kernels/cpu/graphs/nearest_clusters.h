// What a hierarchy's last search found for each cluster, and whether that still holds.
// gpukm/backends/numpy/graphs/nearest_clusters.py is the twin, and describes the steps.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "common/base.h"

namespace gpukm {

class NearestClusters {
   public:
    using Clusters = std::span<const i32>;

    const size_t m;

    NearestClusters(size_t m, i32* parents, double* heights)
        : m(m), parents_(parents), heights_(heights), changed_(m), marks_(m / 64 + 1) {
        states_.reserve(m), followers_.reserve(m);
        for (size_t cluster = 0; cluster < m; cluster++)
            states_.push_back({0, 0, kNever}), followers_.push_back(cluster);
        live_ = followers_;
    }

    void record(Clusters queries, const double* costs, const i32* nearest) {
        for (size_t i = 0; i < queries.size(); i++)
            states_[queries[i]] = {costs[i], nearest[i], round_};
    }

    std::pair<std::vector<i32>, std::vector<i32>> mutual_pairs(Clusters queries) {
        for (const i32 query : queries) {
            const State& own = states_[query];
            State& target = states_[own.nearest];
            if ((own.cost < target.cost) | ((own.cost == target.cost) & (query < target.nearest)))
                target.searched = kNever;
        }
        for (const i32 query : queries) {
            const i32 target = states_[query].nearest;
            const bool is_mutual = (states_[target].nearest == query) & !is_stale(target);
            mark(std::min(query, target), is_mutual);
            followers_[target] = is_mutual ? followers_[target] : query;
        }
        std::vector<i32> kept = take_marked(), absorbed(kept.size());
        for (size_t i = 0; i < kept.size(); i++) absorbed[i] = states_[kept[i]].nearest;
        return {std::move(kept), std::move(absorbed)};
    }

    std::vector<i32> end_round(Clusters queries, Clusters kept, const i32* absorbed) {
        round_++;
        for (size_t i = 0; i < kept.size(); i++) {
            const i32 one = kept[i], other = absorbed[i];
            heights_[one] = heights_[other] =
                std::max({states_[one].cost, heights_[one], heights_[other]});
            parents_[other] = one, changed_[one] = round_, changed_[other] = kAbsorbed;
        }
        const auto offer = [&](i32 end) { mark(end, is_live(end) & is_stale(end)); };
        for (size_t i = 0; i < kept.size(); i++)
            offer(kept[i]), offer(followers_[kept[i]]), offer(followers_[absorbed[i]]);
        for (const i32 query : queries) offer(states_[query].nearest);
        return take_marked();
    }

    std::vector<i32> stale() {
        size_t count = 0;
        for (const i32 cluster : live_) {
            mark(cluster, is_live(cluster) & is_stale(cluster));
            live_[count] = cluster, count += is_live(cluster);
        }
        live_.resize(count);
        return take_marked();
    }

    std::vector<i32> end_of_chain(i32 cluster) {
        for (; !is_stale(cluster); cluster = states_[cluster].nearest)
            followers_[states_[cluster].nearest] = cluster;
        return {cluster};
    }

   private:
    static constexpr i32 kNever = -1, kAbsorbed = INT32_MAX;

    struct State {
        double cost;
        i32 nearest, searched;
    };

    bool is_live(i32 cluster) const { return changed_[cluster] != kAbsorbed; }
    bool is_stale(i32 cluster) const {
        return states_[cluster].searched < changed_[states_[cluster].nearest];
    }

    void mark(u32 cluster, bool is_marked) {
        marks_[cluster / 64] |= u64{is_marked} << cluster % 64;
    }

    // The marked clusters, in ascending order. Their marks are cleared.
    std::vector<i32> take_marked() {
        std::vector<i32> clusters;
        for (size_t word = 0; word < marks_.size(); word++)
            for (u64& bits = marks_[word]; bits; bits &= bits - 1)
                clusters.push_back(64 * word + std::countr_zero(bits));
        return clusters;
    }

    i32* const parents_;
    double* const heights_;
    std::vector<State> states_;
    std::vector<i32> changed_, followers_, live_;
    std::vector<u64> marks_;
    i32 round_ = 0;
};

}  // namespace gpukm
