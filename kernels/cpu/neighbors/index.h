// The rows, with the tree and the screens that suit them.
//
// Dense rows of up to 16 columns get a k-d tree, whose leaves are screened by kFewColumns, which
// stands for the boxes' own float64 screen, or by kProduct or kDirect. Other rows get cells.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/rows.h"
#include "common/screen_product.h"
#include "common/threads.h"
#include "common/tile.h"
#include "neighbors/cells.h"
#include "neighbors/query_block.h"
#include "neighbors/screen_boxes.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

class Index {
   public:
    static constexpr size_t kLeafRows = 512;

    const Threads threads;
    const Rows rows;
    Rows screened;  // what the screens read: `rows`, or if `is_copied` a copy by position
    const Centering& centering;
    const Screen screen;
    const Measure measure;
    CodedRows coded;         // for kInt8 and kProduct
    const i32* const order;  // the row at each position
    Tree tree;
    std::vector<Cell> cells;  // [node], unless the tree has boxes

    // A k-d tree writes `order`. For any other screen, the caller supplies it, with its cells.
    Index(const Threads& threads, const Rows& rows, const Centering& centering, Screen screen,
          Measure measure, const CodedRows& coded, i32* order, std::span<const Cell> given_cells)
        : threads(threads),
          rows(rows),
          screened(rows),
          centering(centering),
          screen(screen),
          measure(measure),
          coded(coded),
          order(order) {
        if (has_boxes()) {
            tree = kd_tree(threads, rows, order);
        } else {
            const size_t bytes = screen == kInt8 ? rows.d : rows.sparse() ? 1 : rows.row_bytes();
            const u32 leaf_rows = std::clamp<size_t>(kLeafBytes / bytes / 8 * 8, 8, kLeafRows);
            add_leaves(tree, cells, cut_into_leaves(given_cells, leaf_rows));
        }
        if (!is_copied()) return;
        tree.points = Unset<double>();  // the copies take their place, and their memory
        screened.data = (copy_ = Unset<char>(rows.n * rows.row_bytes())).data();
        if (screen == kProduct)
            this->coded.narrow = (narrow_ = Unset<float>(rows.n * (rows.d + 1))).data();
        threads.for_each(rows.n, 10 + rows.d, [&](size_t position) { copy_row(position); });
    }

    bool has_boxes() const { return !rows.sparse() && rows.d <= Tree::kMostColumns; }

    // A float32 screen reads a k-d tree's rows so fast that they must be in order.
    bool is_copied() const { return has_boxes() && screen != kFewColumns; }

    // A search takes a node of up to so many rows as a leaf, as a float32 screen goes through them
    // sooner than their boxes would rule some out.
    size_t scanned_rows() const { return is_copied() ? 16 * rows.d : 0; }

    // A position's row of `screened`.
    u32 screened_row(u32 position) const { return has_boxes() ? position : order[position]; }

    // The values of a position's row, which must be float32 or float64.
    void read_point(size_t position, double* to) const {
        const size_t first = order[position] * rows.d;
        centering.is_double ? std::copy_n(rows.values<double>() + first, rows.d, to)
                            : std::copy_n(rows.values<float>() + first, rows.d, to);
    }

    // Brings a k-d tree's copies of a changed row up to date, but not its boxes.
    void copy_changed_row(size_t position) {
        if (is_copied())
            copy_row(position);
        else if (has_boxes())
            read_point(position, &tree.points[position * (tree.width + 1)]);
    }

    // For queries that are rows of `others` or, if that is null, positions in the index.
    std::unique_ptr<QueryPanels> query_panels(const Rows* others) const;
    std::unique_ptr<BoxScreen> box_screen(const Rows* others) const;

   private:
    static constexpr size_t kLeafBytes = 1 << 17;  // so that each block finds a leaf in L2

    void copy_row(size_t position) {
        const size_t bytes = rows.row_bytes();
        std::copy_n(rows.values<char>() + order[position] * bytes, bytes, &copy_[position * bytes]);
        if (screen != kProduct) return;
        float* to = &narrow_[position * (rows.d + 1)];
        centering.is_double ? write_narrow(RowReader<double>(screened)[position], centering, to)
                            : write_narrow(RowReader<float>(screened)[position], centering, to);
    }

    Unset<char> copy_;
    Unset<float> narrow_;
};

}  // namespace gpukm::GPUKM_ISA
