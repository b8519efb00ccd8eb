// A k-d tree of the rounded means, for few columns. A merged cluster keeps its position, and the
// nodes above it are fitted again, so a round costs what it changes.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/simd.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/mean_query.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class MeanTree {
   public:
    std::vector<i32> positions, order;  // of each cluster, and the cluster at each

    MeanTree(const ClusterMeans<Real>& means, const std::vector<u32>& live)
        : positions(means.m), order(live.size()), handicaps_(live.size()) {
        std::vector<Real> values(live.size() * means.d);
        for (size_t i = 0; i < live.size(); i++)
            std::copy_n(means.mean(live[i]), means.d, &values[i * means.d]);
        Rows rows = means.rounded;
        rows.n = live.size(), rows.data = values.data();
        tree_ = kd_tree(rows, order.data());
        for (size_t position = 0; position < live.size(); position++) {
            const size_t cluster = order[position] = live[order[position]];
            positions[cluster] = position, handicaps_[position] = means.handicaps[cluster];
        }
        node_handicaps_ = tree_.summary<double>([&](size_t at) { return handicaps_[at]; },
                                                [](double a, double b) { return std::min(a, b); });
    }

    // Updates the tree after these clusters have grown or been absorbed.
    void update(const ClusterMeans<Real>& means, std::vector<u32> changed) {
        for (u32& each : changed) {
            const size_t position = positions[each];
            std::copy_n(means.mean(each), means.d, &tree_.points[position * (tree_.width + 1)]);
            handicaps_[position] = means.handicaps[each];
            each = position;
        }
        std::sort(changed.begin(), changed.end());
        refit(0, changed);
    }

    // Returns whether the search ended within about `steps` distances, to points and to boxes.
    bool search(MeanQuery<Real>& query, i64 steps) const {
        const double* x = tree_.point(positions[query.cluster]);
        return with_width([&]<size_t kWidth>() { return descend<kWidth>(0, x, query, steps); });
    }

    // Offers the clusters at the positions around the query's own, which gives a sweep a limit.
    void look_around(MeanQuery<Real>& query) const {
        const size_t own = positions[query.cluster], first = own - std::min(own, kAround);
        const size_t end = std::min(own + kAround, order.size());
        with_width([&]<size_t kWidth>() { scan<kWidth>(first, end, tree_.point(own), query); });
    }

   private:
    template <class Work>
    GPUKM_INLINE auto with_width(Work work) const {
        if (tree_.width == 2) return work.template operator()<2>();
        if (tree_.width == 4) return work.template operator()<4>();
        if (tree_.width == 8) return work.template operator()<8>();
        return work.template operator()<16>();
    }

    // The squared distance to the box with these corners; a point is both.
    template <size_t kWidth>
    static GPUKM_INLINE double distance(const double* x, const double* low, const double* high) {
        if constexpr (kWidth < kLanes<double>) {
            double sum = 0;
            for (size_t i = 0; i < kWidth; i++) {
                const double step = x[i] - std::min(std::max(x[i], low[i]), high[i]);
                sum += step * step;
            }
            return sum;
        } else {
            Doubles sums{};
            for (size_t i = 0; i < kWidth; i += kLanes<double>) {
                const Doubles own = load(x + i);
                const Doubles step = own - minimum(maximum(own, load(low + i)), load(high + i));
                sums = multiply_add(step, step, sums);
            }
            return sum_lanes(sums);
        }
    }

    template <size_t kWidth>
    bool descend(size_t node, const double* x, MeanQuery<Real>& query, i64& steps) const {
        const auto [first, end, right] = tree_.nodes[node];
        if (steps < 0) return false;
        if (!right) {
            steps -= end - first;
            scan<kWidth>(first, end, x, query);
            return true;
        }
        steps -= kNodeSteps;
        const size_t children[2] = {node + 1, right};
        double bounds[2];
        for (const size_t i : {0, 1}) {
            const double* box = tree_.box(children[i]);
            bounds[i] = distance<kWidth>(x, box, box + kWidth);
        }
        const bool nearer = bounds[1] < bounds[0];
        for (const bool i : {nearer, !nearer}) {
            if (!query.reaches(bounds[i], node_handicaps_[children[i]])) continue;
            if (!descend<kWidth>(children[i], x, query, steps)) return false;
        }
        return true;
    }

    // The most promising point goes first, so that few others need their exact cost.
    template <size_t kWidth>
    GPUKM_INLINE void scan(u32 first, u32 end, const double* x, MeanQuery<Real>& query) const {
        for (; first < end; first += kMostScanned) {
            const size_t count = std::min<size_t>(end - first, kMostScanned);
            double distances[kMostScanned];
            size_t best = 0;
            double least = kNoLimit;
            for (size_t i = 0; i < count; i++) {
                const double* point = &tree_.points[(first + i) * (kWidth + 1)];
                const bool skips = (point == x) | (handicaps_[first + i] == kAbsorbed);
                distances[i] = distance<kWidth>(x, point, point) + (skips ? kNoLimit : 0);
                best = distances[i] < least ? i : best;
                least = std::min(least, distances[i]);
            }
            if (!(least <= query.limit)) continue;
            if (query.reaches(least, handicaps_[first + best])) query.offer(order[first + best]);
            for (size_t i = 0; i < count; i++)
                if (query.reaches(distances[i], handicaps_[first + i]))
                    query.offer(order[first + i]);
        }
    }

    // Recomputes the boxes and handicaps of the nodes above these ascending positions.
    void refit(size_t node, std::span<const u32> changed) {
        if (changed.empty()) return;
        const auto [first, end, right] = tree_.nodes[node];
        if (right) {
            const size_t left =
                std::ranges::lower_bound(changed, tree_.nodes[right].first) - changed.begin();
            refit(node + 1, changed.first(left));
            refit(right, changed.subspan(left));
        }
        const size_t width = tree_.width;
        double *const box = &tree_.boxes[node * 2 * width], least = kAbsorbed;
        std::fill_n(box, width, kNoLimit), std::fill_n(box + width, width, -kNoLimit);
        const auto include = [&](double handicap, const double* low, const double* high) {
            if (handicap == kAbsorbed) return;
            least = std::min(least, handicap);
            for (size_t i = 0; i < width; i++) {
                box[i] = std::min(box[i], low[i]);
                box[width + i] = std::max(box[width + i], high[i]);
            }
        };
        if (right) {
            for (const size_t child : {node + 1, size_t{right}})
                include(node_handicaps_[child], tree_.box(child), tree_.box(child) + width);
        } else {
            for (size_t position = first; position < end; position++)
                include(handicaps_[position], tree_.point(position), tree_.point(position));
        }
        node_handicaps_[node] = least;
    }

    static constexpr size_t kMostScanned = 32, kAround = 8;
    static constexpr i64 kNodeSteps = 8;  // a node costs two boxes, and unpredictable branches

    Tree tree_;
    std::vector<double> handicaps_, node_handicaps_;  // [position], and the least of each node
};

}  // namespace gpukm::GPUKM_ISA
