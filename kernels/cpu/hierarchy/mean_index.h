// Finds clusters' nearest as they merge: by a k-d tree if that is quick, or else by a *sweep*,
// which is brute force through a screen.
//
// Whether a tree prunes well depends on the data more than on the number of columns. So a query
// walks the tree for a fraction of the time that a sweep would take, and then sweeps, with its best
// cost so far as the limit. While walks keep failing, few queries try one.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/base.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/mean_query.h"
#include "hierarchy/mean_sweep.h"
#include "hierarchy/mean_targets.h"
#include "hierarchy/mean_tree.h"
#include "hierarchy/pair_table.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class MeanIndex {
   public:
    ClusterMeans<Real> means;

    explicit MeanIndex(ClusterMeans<Real> means) : means(std::move(means)) {}

    // To set up, call `means.start`, `center`, `prepare` and `arrange`, in that order.
    void center() { targets_.emplace(means); }
    void prepare(Span span) { targets_.value().quantize(span); }

    // Builds the tree of the live clusters anew, if they have few columns, and lists them in its
    // order. Queries are answered fastest in the order of their `positions`.
    void arrange(i32* positions) {
        targets_.value().drop_absorbed();
        if (means.d <= Tree::kMostColumns) {
            tree_.emplace(means, targets_->clusters);
            std::ranges::copy(tree_->positions, positions);
            std::ranges::copy(tree_->order, targets_->clusters.begin());
        }
        targets_->lay_out();
        is_arranged_ = true;
    }

    void nearest(std::span<const i32> clusters, MeanError error, double* costs, i32* found) const {
        require(is_arranged_, "the means are not arranged");
        const size_t batch =
            std::clamp<size_t>(kBatchValues / kTileLanes / means.d, 1, 8) * kTileLanes;
        // A sweep costs as much for one query as for a whole centre tile.
        const size_t sharing = std::clamp<size_t>(clusters.size(), 1, kTileLanes);
        const i64 steps =
            kLeastSteps + targets_->clusters.size() * kTileLanes / sharing / kTargetsPerStep;
        std::vector<MeanQuery<Real>> queries;
        std::vector<MeanQuery<Real>*> open;
        queries.reserve(clusters.size());
        for (const i32 cluster : clusters) {
            require(size_t(cluster) < means.m && means.sizes[cluster] > 0, "a query must be live");
            queries.emplace_back(means, cluster, error);
        }
        size_t failures = 0;
        for (MeanQuery<Real>& query : queries) {
            const bool walks = tree_ && (failures < kMostFailures || failures % kRetryEvery == 0);
            if (!walks) tree_ ? tree_->look_around(query) : offer_previous(query);
            failures = walks && tree_->search(query, steps) ? 0 : failures + 1;
            if (failures) open.push_back(&query);
            if (open.size() == batch || (!open.empty() && &query == &queries.back())) {
                MeanSweep<Real>(means, *targets_, open).run();
                open.clear();
            }
        }
        for (size_t i = 0; i < queries.size(); i++)
            costs[i] = queries[i].cost, found[i] = queries[i].nearest;
    }

    void merge(Clusters kept, const i32* absorbed) {
        require(is_arranged_, "the means are not arranged");
        std::vector<u32> changed;
        for (size_t pair = 0; pair < kept.size(); pair++) {
            const u32 one = kept[pair], other = absorbed[pair];
            means.merge(one, other);
            changed.push_back(one), changed.push_back(other);
        }
        targets_->update(changed);
        if (tree_) tree_->update(means, std::move(changed));
    }

   private:
    static constexpr size_t kBatchValues = 1 << 19;  // of a sweep's queries, whose codes stay in L2
    static constexpr size_t kLeastSteps = 250, kTargetsPerStep = 128;
    static constexpr size_t kMostFailures = 2, kRetryEvery = 64;

    // Tries the previous live cluster first. Rows often come sorted, and a sweep would otherwise
    // find each target nearer than the last.
    void offer_previous(MeanQuery<Real>& query) const {
        size_t place = targets_->places[query.cluster];
        while (place && means.sizes[targets_->clusters[place - 1]] == 0) place--;
        if (place) query.offer(targets_->clusters[place - 1]);
    }

    std::optional<MeanTargets<Real>> targets_;
    std::optional<MeanTree<Real>> tree_;
    bool is_arranged_ = false;
};

}  // namespace gpukm::GPUKM_ISA
