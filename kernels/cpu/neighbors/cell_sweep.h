// A batch of queries' way through the cells. All its blocks search a leaf while it is in the cache.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/screens.h"
#include "common/simd.h"
#include "common/tile.h"
#include "neighbors/cells.h"
#include "neighbors/index.h"
#include "neighbors/query_batch.h"
#include "neighbors/query_block.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

template <class Asked>
class CellSweep {
   public:
    // `middle` is a position near the queries, if one is known.
    CellSweep(QueryBatch<Asked>& batch, u32 middle)
        : batch_(batch),
          index_(batch.index),
          nodes_(index_.tree.nodes),
          middle_(middle),
          swept_(batch.reducer.swept_rows()) {}

    void run() {
        const bool has_pivots = index_.cells.front().pivot != index_.cells.back().pivot;
        if (!Asked::kKeepsNearest || !has_pivots) return sweep(0);
        for (const auto& [rank, leaf] : nearest_first()) search_leaf(leaf);
    }

   private:
    // Works outwards from the middle, and skips the subtrees that no block wants.
    void sweep(size_t node) {
        const size_t right = nodes_[node].right;
        if (!right) return search_leaf(node);
        const auto wants = [&](const QueryBlock& block) { return wanted(block, node); };
        if (passed_ >= swept_.end || std::ranges::none_of(batch_.blocks, wants)) return;
        const bool right_first = middle_ >= nodes_[right].first;
        sweep(right_first ? right : node + 1);
        sweep(right_first ? node + 1 : right);
    }

    // The sooner a limit is small, the fewer pairs a screen leaves. Each block scores a leaf by its
    // queries' summed distances to the pivot, with 0 for its best leaf. A leaf's rank is its lowest
    // score.
    std::vector<std::pair<float, u32>> nearest_first() {
        std::vector<std::pair<float, u32>> leaves;
        std::vector<u32> pivots;
        for (size_t node = 0; node < nodes_.size(); node++) {
            if (nodes_[node].right) continue;
            leaves.emplace_back(kInfinity, node);
            pivots.push_back(index_.screened_row(index_.cells[node].pivot));
        }
        std::vector<float> sums(leaves.size());
        for (const QueryBlock& block : batch_.blocks) {
            for (size_t top = 0; top < pivots.size(); top += kTileRows) {
                const TilePlace at{&pivots[top], pivots.size() - top, block.panel};
                batch_.screens->bound(batch_.screens->coarsest, at, tile_);
                for (size_t r = 0; r < at.height(); r++) sums[top + r] = finite_sum(tile_.lower[r]);
            }
            const float least_sum = std::ranges::min(sums);
            for (size_t i = 0; i < leaves.size(); i++)
                leaves[i].first = std::min(leaves[i].first, sums[i] - least_sum);
        }
        std::ranges::sort(leaves);
        return leaves;
    }

    static GPUKM_INLINE float finite_sum(const float* lower) {
        Floats sum{};
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>)
            sum += absolute(load(lower + lane)) < kHuge ? load(lower + lane) : Floats{};
        return sum_lanes(sum);
    }

    Lanes wanted(const QueryBlock& block, size_t node) const {
        return block.open ? block.open & batch_.reducer.wants_node(block, node) : 0;
    }

    void search_leaf(size_t leaf) {
        const Cell& cell = index_.cells[leaf];
        const size_t before = std::exchange(passed_, passed_ + cell.end - cell.first);
        if (before < swept_.first || before >= swept_.end) return;
        double target_limit = -1;  // the greatest, once a block wants the leaf
        for (QueryBlock& block : batch_.blocks) {
            if (!wanted(block, leaf)) continue;
            if (target_limit < 0) target_limit = greatest_target_limit(cell);
            const Lanes lanes = reaching(block, cell, target_limit);
            // Other queries' results may have changed these limits and labels.
            for (Lanes left = Asked::kKeepsNearest ? 0 : lanes; left; left &= left - 1)
                batch_.refresh(block, std::countr_zero(left));
            if (lanes) batch_.scan(block, leaf, lanes);
        }
        batch_.drop_answered();
    }

    double greatest_target_limit(const Cell& cell) const {
        double greatest = 0;
        for (u32 target = cell.first; Asked::kMutual && target < cell.end; target++)
            greatest = std::max(greatest, batch_.reducer.target_limit(target));
        return greatest;
    }

    Lanes reaching(const QueryBlock& block, const Cell& cell, double target_limit) {
        if (cell.radius == kNoLimit || cell.end - cell.first <= kTileRows) return block.open;
        Screens& screens = *batch_.screens;
        const u32 pivot = index_.screened_row(cell.pivot);
        screens.bound(screens.coarsest, {&pivot, 1, block.panel}, tile_);
        alignas(kCacheLine) double lower[kTileLanes];
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<double>)
            store(lower + lane, load_doubles(&tile_.lower[0][lane]) * screens.per_unit);
        return block.open &
               cell.reached_by(block, lower, target_limit, adds_squares(index_.measure));
    }

    QueryBatch<Asked>& batch_;
    const Index& index_;
    const std::vector<Node>& nodes_;
    const u32 middle_;
    const Span swept_;
    size_t passed_ = 0;  // the rows of the leaves so far
    Tile tile_ = {};
};

}  // namespace gpukm::GPUKM_ISA
