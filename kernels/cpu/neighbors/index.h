// The rows, with the tree and the screen that suit them.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "neighbors/cells.h"
#include "neighbors/packet.h"
#include "neighbors/screen_boxes.h"
#include "neighbors/screen_csr.h"
#include "neighbors/screen_dense.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

class Index {
   public:
    const Rows rows;
    const ScreenKind kind;
    const bool manhattan;
    const i32* const order;  // the row at each position
    Tree tree;
    std::vector<Cell> cells;  // [node], unless the tree has boxes

    // A k-d tree writes `order`. For any other kind, the caller supplies it, with its cells.
    Index(const Rows& given, ScreenKind kind, bool manhattan, i32* order,
          std::span<const Cell> given_cells)
        : rows(given), kind(kind), manhattan(manhattan), order(order) {
        if (kind == kFewColumns) {
            tree = kd_tree(rows, order);
            return;
        }
        const size_t row_bytes = kind == kDirect ? rows.row_bytes() : rows.sparse() ? 1 : rows.d;
        const u32 leaf_rows = std::clamp<size_t>(kLeafBytes / row_bytes / 8 * 8, 8, kLeafRows);
        add_leaves(tree, cells, cut_into_leaves(given_cells, leaf_rows));
        if (kind == kSparse) return;
        if (is_double())
            double_centering_.emplace(rows, true);
        else
            float_centering_.emplace(rows, true);
        if (kind != kInt8) return;
        codes_.reset(new i8[rows.n * code_bytes(rows.d)]);
        terms_.reset(new QuantizedTerms[rows.n]);
    }

    // The 8-bit screen needs this for every row, and again after a row has changed.
    void quantize(Span span) {
        is_double() ? quantize_rows(rows, span, *double_centering_, coded())
                    : quantize_rows(rows, span, *float_centering_, coded());
    }

    // A screen for queries that are rows of `others` or, if that is null, positions in the index.
    std::unique_ptr<PacketScreen> screen(const Rows* others) const {
        const Rows& queries = others ? *others : rows;
        PacketScreen* screen;
        if (kind == kFewColumns)
            screen = manhattan ? new_box_screen<Term::kAbsolute>(tree, others)
                               : new_box_screen<Term::kSquare>(tree, others);
        else if (kind == kSparse && is_double())
            screen = new CsrScreen<double>(rows, queries, manhattan);
        else if (kind == kSparse)
            screen = new CsrScreen<float>(rows, queries, manhattan);
        else if (is_double())
            screen =
                new DenseScreen(rows, order, others, *double_centering_, kind, manhattan, coded());
        else
            screen =
                new DenseScreen(rows, order, others, *float_centering_, kind, manhattan, coded());
        return std::unique_ptr<PacketScreen>(screen);
    }

    bool is_double() const { return rows.type == Rows::kFloat64; }

    static constexpr size_t kLeafRows = 512;

   private:
    static constexpr size_t kLeafBytes = 1 << 17;  // so that each packet finds a leaf in L2

    CodedRows coded() const { return {codes_.get(), terms_.get()}; }

    std::optional<Centering<float>> float_centering_;
    std::optional<Centering<double>> double_centering_;
    std::unique_ptr<i8[]> codes_;
    std::unique_ptr<QuantizedTerms[]> terms_;
};

}  // namespace gpukm::GPUKM_ISA
