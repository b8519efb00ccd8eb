// One block of queries' way through a k-d tree.
#pragma once

#include <bit>
#include <vector>

#include "common/base.h"
#include "common/simd.h"
#include "common/tile.h"
#include "neighbors/query_batch.h"
#include "neighbors/query_block.h"
#include "neighbors/screen_boxes.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

template <class Asked>
class BoxWalk {
   public:
    explicit BoxWalk(QueryBatch<Asked>& batch)
        : batch_(batch),
          reducer_(batch.reducer),
          nodes_(batch.index.tree.nodes),
          boxes_(*batch.boxes),
          block_(batch.blocks[0]),
          scanned_rows_(batch.index.scanned_rows()) {}

    void run() {
        // A node that is taken whole would count a home's rows again.
        if (!reducer_.takes_nodes()) visit_homes(0, block_.open & block_.reaching(kNoLimit));
        descend(0, block_.open);
    }

   private:
    bool is_leaf(size_t node) const {
        return !nodes_[node].right || nodes_[node].end - nodes_[node].first <= scanned_rows_;
    }

    // Takes each of these queries straight to its nearest leaf, its *home*, to give it a limit.
    void visit_homes(size_t node, Lanes lanes) {
        if (!lanes) return;
        if (is_leaf(node)) {
            for (Lanes left = lanes; left; left &= left - 1) homes_[std::countr_zero(left)] = node;
            homeless_ &= ~lanes;
            return batch_.scan(block_, node, lanes);
        }
        alignas(kCacheLine) double left[kTileLanes], right[kTileLanes];
        boxes_.nearest_corner(node + 1, lanes, left);
        boxes_.nearest_corner(nodes_[node].right, lanes, right);
        const Lanes to_left = lanes_at_most<double>(each_of(+left), each_of(+right));
        visit_homes(node + 1, lanes & to_left);
        visit_homes(nodes_[node].right, lanes & ~to_left);
    }

    // The block first enters the child that most queries are nearer to.
    void descend(size_t node, Lanes lanes) {
        if (is_leaf(node)) {
            lanes &= homeless_ |
                     true_lanes([&](size_t lane) { return load(homes_ + lane) != i32(node); });
            if (lanes) batch_.scan(block_, node, lanes);
            return;
        }
        const size_t children[2] = {node + 1, nodes_[node].right};
        alignas(kCacheLine) double bounds[2][kTileLanes];
        for (const size_t i : {0, 1}) boxes_.nearest_corner(children[i], lanes, bounds[i]);
        const Lanes to_left =
            lanes & lanes_at_most<double>(each_of(+bounds[0]), each_of(+bounds[1]));
        const bool first = 2 * std::popcount(to_left) < std::popcount(lanes);
        // A query with no limit yet would prune nothing in the far child, so it waits for its own.
        const Lanes later = lanes & (first ? to_left : ~to_left) & block_.reaching(kNoLimit);
        enter(children[first], lanes & ~later, bounds[first]);
        enter(children[!first], lanes, bounds[!first]);
        if (later) enter(children[first], later, bounds[first]);
    }

    GPUKM_INLINE void enter(size_t node, Lanes lanes, const double* bounds) {
        lanes &= block_.open & batch_.within(block_, bounds, reducer_.node_penalty(node));
        if (lanes) lanes &= reducer_.wants_node(block_, node);
        if (lanes && reducer_.takes_nodes()) lanes &= ~take_whole(node, lanes);
        if (lanes) descend(node, lanes);
    }

    Lanes take_whole(size_t node, Lanes lanes) {
        alignas(kCacheLine) double farthest[kTileLanes];
        boxes_.farthest_corner(node, lanes, farthest);
        lanes &= lanes_at_most<double>(each_of(+farthest), each_of(+block_.limits));
        for (Lanes left = lanes; left; left &= left - 1) {
            reducer_.found_node(block_.queries[std::countr_zero(left)], node);
            batch_.refresh(block_, std::countr_zero(left));
        }
        return lanes;
    }

    QueryBatch<Asked>& batch_;
    Asked& reducer_;
    const std::vector<Node>& nodes_;
    BoxScreen& boxes_;
    QueryBlock& block_;
    const size_t scanned_rows_;
    i32 homes_[kTileLanes] = {};
    Lanes homeless_ = kAllLanes;
};

}  // namespace gpukm::GPUKM_ISA
