// The tree of wide rows. compiled/cells.py groups them into *cells*, which are cut into leaves.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/tile.h"
#include "neighbors/query_block.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

// All its rows are within `radius`, which is not squared, of the row at position `pivot`.
struct Cell {
    u32 first, end;
    i32 pivot;
    double radius;

    // The lanes whose limits may reach into the cell, by the triangle inequality. `lower` bounds
    // their reference distances to the pivot. The slack is far more than those distances' errors.
    // No lane's limit counts as less than `least_limit`.
    Lanes reached_by(const QueryBlock& block, const double* lower, double least_limit,
                     bool squared) const {
        alignas(kCacheLine) double reach[kTileLanes];
        for (size_t lane = 0; lane < kTileLanes; lane++) {
            const double limit = std::max(block.limits[lane], least_limit);
            const double length = (squared ? std::sqrt(limit) : limit) + radius + 1e-140;
            reach[lane] = (squared ? length * length : length) * (1 + 0x1p-20);
        }
        return lanes_at_most<double>(each_of(lower), each_of(+reach));
    }
};

// Appends the tree nodes over these leaves, with a cell for each. Only the leaves' cells are used.
inline void add_leaves(Tree& tree, std::vector<Cell>& by_node, std::span<const Cell> leaves) {
    const size_t node = tree.nodes.size(), half = leaves.size() / 2;
    tree.nodes.push_back({leaves.front().first, leaves.back().end, 0});
    by_node.push_back(leaves.front());
    if (!half) return;
    add_leaves(tree, by_node, leaves.first(half));
    tree.nodes[node].right = tree.nodes.size();
    add_leaves(tree, by_node, leaves.subspan(half));
}

inline std::vector<Cell> cut_into_leaves(std::span<const Cell> cells, u32 leaf_rows) {
    std::vector<Cell> leaves;
    for (const auto [first, end, pivot, radius] : cells)
        for (u32 start = first; start < end; start += leaf_rows)
            leaves.push_back({start, std::min(end, start + leaf_rows), pivot, radius});
    return leaves;
}

}  // namespace gpukm::GPUKM_ISA
