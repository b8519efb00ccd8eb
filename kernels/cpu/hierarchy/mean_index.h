// An index of the live clusters' rounded means, kept up to date as they merge. A merged cluster
// keeps its position, and the nodes above it are fitted again, so a round costs what it changes.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/marks.h"
#include "common/quantize.h"
#include "common/tile.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/pair_table.h"
#include "neighbors/index.h"
#include "neighbors/query_batch.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

class MeanIndex {
   public:
    ClusterMeans& means;
    Index& index;
    std::vector<i32> clusters;                      // [position]
    std::vector<double> penalties, node_penalties;  // [position], and the least of each node
    std::vector<u32> places;  // [position]: its place among the latest queries

    // The index's rows are the means of the `live` clusters, and its cells have no radius.
    // `positions` gets each one's.
    MeanIndex(ClusterMeans& means, Index& index, const i32* live, i32* positions)
        : means(means),
          index(index),
          clusters(index.rows.n),
          penalties(index.rows.n),
          places(index.rows.n),
          positions_(positions),
          marks_(index.rows.n) {
        index.threads.for_each(clusters.size(), 15, [&](size_t position) {
            const size_t cluster = clusters[position] = live[index.order[position]];
            positions[cluster] = position, penalties[position] = means.penalty(cluster);
        });
        node_penalties = index.tree.summary<double>(
            index.threads, [&](size_t at) { return penalties[at]; },
            [](double a, double b) { return std::min(a, b); });
    }

    // The live clusters' positions, in ascending order. The list is valid until the next call.
    QueryList list(Clusters queries) {
        index.threads.for_each(queries.size(), 8, [&](size_t place) {
            require(means.sizes[queries[place]] > 0, "a query must be live");
            const i32 position = positions_[queries[place]];
            places[position] = place, marks_.add(position);
        });
        listed_ = marks_.take();
        return {nullptr, listed_.data(), listed_.size()};
    }

    void merge(Clusters kept, const i32* absorbed) {
        index.threads.for_spans(kept.size(), 150 + 3.0 * means.d, [&](Span span) {
            std::vector<u32> moved;
            for (size_t pair = span.first; pair < span.end; pair++) {
                means.merge(kept[pair], absorbed[pair]);
                moved.push_back(means.row_of[kept[pair]]);
                index.copy_changed_row(positions_[kept[pair]]);
                for (const i32 cluster : {kept[pair], absorbed[pair]}) {
                    penalties[positions_[cluster]] = means.penalty(cluster);
                    marks_.add(positions_[cluster]);
                }
            }
            if (index.screen == kInt8)
                Quantizer(index.rows, index.centering).run(moved, index.coded);
        });
        const std::vector<i32> changed = marks_.take();
        const auto below = [&](size_t root) {
            const Node& node = index.tree.nodes[root];
            refit(root, {std::ranges::lower_bound(changed, i32(node.first)),
                         std::ranges::lower_bound(changed, i32(node.end))});
        };
        index.tree.bottom_up(index.threads, 50.0 * changed.size(), below,
                             [&](size_t node) { fit(node); });
    }

   private:
    // Recomputes the penalties, and any boxes, of the nodes above these ascending positions.
    void refit(size_t node, std::span<const i32> changed) {
        if (changed.empty()) return;
        if (const u32 right = index.tree.nodes[node].right) {
            const auto middle =
                std::ranges::lower_bound(changed, i32(index.tree.nodes[right].first));
            refit(node + 1, {changed.begin(), middle});
            refit(right, {middle, changed.end()});
        }
        fit(node);
    }

    void fit(size_t node) {
        Tree& tree = index.tree;
        const auto [first, end, right] = tree.nodes[node];
        const size_t width = tree.width;
        double *const box = tree.boxes.data() + node * 2 * width, least = kAbsorbed;
        std::fill_n(box, width, kNoLimit), std::fill_n(box + width, width, -kNoLimit);
        const auto include = [&](double penalty, const double* low, const double* high) {
            if (penalty == kAbsorbed) return;
            least = std::min(least, penalty);
            for (size_t i = 0; i < width; i++) {
                box[i] = std::min(box[i], low[i]);
                box[width + i] = std::max(box[width + i], high[i]);
            }
        };
        if (right) {
            for (const size_t child : {node + 1, size_t{right}}) {
                const double* corners = width ? tree.box(child) : nullptr;
                include(node_penalties[child], corners, corners + width);
            }
        } else {
            double copied[Tree::kMostColumns] = {};
            for (size_t position = first; position < end; position++) {
                if (index.is_copied()) index.read_point(position, copied);
                const double* point = index.screen == kFewColumns ? tree.point(position) : copied;
                include(penalties[position], point, point);
            }
        }
        node_penalties[node] = least;
    }

    const i32* const positions_;  // [cluster]
    Marks marks_;
    std::vector<i32> listed_;
};

}  // namespace gpukm::GPUKM_ISA
