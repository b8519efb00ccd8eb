// A binary tree over the rows, in which a node is a run of *positions*. For few columns it is a
// k-d tree, with a bounding box for each node; otherwise cells.h makes it.
#pragma once

#include <vector>

#include "common/base.h"
#include "common/rows.h"
#include "common/simd.h"
#include "common/threads.h"

namespace gpukm::GPUKM_ISA {

struct Node {
    u32 first, end;
    u32 right;  // the second child, or 0 for a leaf; the first is the next node
};

struct Tree {
    static constexpr size_t kMostColumns = 16;

    std::vector<Node> nodes;
    size_t width = 0;      // the columns, padded with zeros to a power of two; 0 without boxes
    Unset<double> points;  // [position]: `width` values, and then the row's number
    Unset<double> boxes;   // [node]: the `width` least values, and then the greatest

    const double* point(size_t position) const { return &points[position * (width + 1)]; }
    const double* box(size_t node) const { return &boxes[node * 2 * width]; }

    // Calls below(root) for subtrees that cover the rows, on all the threads. Then it calls
    // above(node) for each node over those, the children first. The time is that of the whole.
    template <class Below, class Above>
    void bottom_up(const Threads& threads, double nanoseconds, Below below, Above above) const {
        if (nanoseconds < Threads::kShortestLoop) return below(0);
        std::vector<u32> roots, crown, left{0};
        while (!left.empty()) {
            const u32 node = left.back();
            const auto [first, end, right] = nodes[node];
            const bool is_root = !right || end - first <= nodes[0].end / 200;
            left.pop_back(), (is_root ? roots : crown).push_back(node);
            if (!is_root) left.insert(left.end(), {right, node + 1});
        }
        threads.for_each(roots.size(), nanoseconds / roots.size(),
                         [&](size_t i) { below(roots[i]); });
        for (size_t i = crown.size(); i--;) above(crown[i]);
    }

    // Each node after its children. The time is for each row.
    template <class Visit>
    void for_each_node(const Threads& threads, double nanoseconds, Visit visit) const {
        const auto below = [&](size_t root) {
            size_t last = root;
            while (nodes[last].right) last = nodes[last].right;
            for (size_t node = last + 1; node-- > root;) visit(node);
        };
        bottom_up(threads, nanoseconds * nodes[0].end, below, visit);
    }

    // A value for each node: `of_position` for each of its rows, reduced with `join`.
    template <class T, class OfPosition, class Join>
    std::vector<T> summary(const Threads& threads, OfPosition of_position, Join join) const {
        std::vector<T> values(nodes.size());
        for_each_node(threads, 2, [&](size_t node) {
            const auto [first, end, right] = nodes[node];
            T value = right ? join(values[node + 1], values[right]) : of_position(first);
            for (size_t position = first + 1; !right && position < end; position++)
                value = join(value, of_position(position));
            values[node] = value;
        });
        return values;
    }
};

// Writes a row's values, of which there are at most kWidth.
template <size_t kWidth>
GPUKM_INLINE void read_point(const Rows& rows, size_t row, double* to) {
    const auto copy = [&](const auto* from) {
        GPUKM_UNROLL
        for (size_t column = 0; column < kWidth; column++)
            if (column < rows.d) to[column] = from[column];
    };
    if (rows.type == Rows::kFloat64) return copy(rows.values<double>() + row * rows.d);
    if (rows.type == Rows::kFloat32) return copy(rows.values<float>() + row * rows.d);
    if (rows.type == Rows::kUint8) return copy(rows.values<u8>() + row * rows.d);
    float widened[Tree::kMostColumns + kLanes<float>];
    widen(rows.values<Half>() + row * rows.d, rows.d, widened);
    copy(widened);
}

// Writes the row at each position to `order`.
Tree kd_tree(const Threads& threads, const Rows& rows, i32* order);

}  // namespace gpukm::GPUKM_ISA
