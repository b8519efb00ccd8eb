// The rows, with the tree and the screens that suit them.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/threads.h"
#include "common/tile.h"
#include "neighbors/cells.h"
#include "neighbors/query_block.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

class Index {
   public:
    static constexpr size_t kLeafRows = 512;

    const Threads threads;
    const Rows rows;
    const Centering& centering;
    const Screen screen;
    const bool manhattan;
    const CodedRows coded;   // for kInt8
    const i32* const order;  // the row at each position
    Tree tree;
    std::vector<Cell> cells;  // [node], unless the tree has boxes

    // A k-d tree writes `order`. For any other screen, the caller supplies it, with its cells.
    Index(const Threads& threads, const Rows& rows, const Centering& centering, Screen screen,
          bool manhattan, const CodedRows& coded, i32* order, std::span<const Cell> given_cells)
        : threads(threads),
          rows(rows),
          centering(centering),
          screen(screen),
          manhattan(manhattan),
          coded(coded),
          order(order) {
        if (has_boxes()) {
            tree = kd_tree(threads, rows, order);
            return;
        }
        const size_t row_bytes = screen == kDirect ? rows.row_bytes() : rows.sparse() ? 1 : rows.d;
        const u32 leaf_rows = std::clamp<size_t>(kLeafBytes / row_bytes / 8 * 8, 8, kLeafRows);
        add_leaves(tree, cells, cut_into_leaves(given_cells, leaf_rows));
    }

    bool has_boxes() const { return screen == kFewColumns; }

    // For queries that are rows of `others` or, if that is null, positions in the index.
    std::unique_ptr<QueryPanels> query_panels(const Rows* others) const;

   private:
    static constexpr size_t kLeafBytes = 1 << 17;  // so that each block finds a leaf in L2
};

}  // namespace gpukm::GPUKM_ISA
