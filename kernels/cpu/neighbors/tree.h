// A binary tree over the rows, in which a node is a run of *positions*. For few columns it is a
// k-d tree, with a bounding box for each node; otherwise cells.h makes it.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "common/base.h"
#include "common/rows.h"

namespace gpukm::GPUKM_ISA {

struct Node {
    u32 first, end;
    u32 right;  // the second child, or 0 for a leaf; the first is the next node
};

struct Tree {
    static constexpr size_t kMostColumns = 16;

    std::vector<Node> nodes;
    size_t width = 0;       // the columns, padded with zeros to a power of two; 0 without boxes
    Buffer<double> points;  // [position]: `width` values, and then the row's number
    Buffer<double> boxes;   // [node]: the `width` least values, and then the greatest

    const double* point(size_t position) const { return &points[position * (width + 1)]; }
    const double* box(size_t node) const { return &boxes[node * 2 * width]; }

    // A value for each node: `of_position` for each of its rows, reduced with `join`.
    template <class T, class OfPosition, class Join>
    std::vector<T> summary(OfPosition of_position, Join join) const {
        std::vector<T> values(nodes.size());
        for (size_t node = nodes.size(); node--;) {
            const auto [first, end, right] = nodes[node];
            T value = right ? join(values[node + 1], values[right]) : of_position(first);
            for (size_t position = first + 1; !right && position < end; position++)
                value = join(value, of_position(position));
            values[node] = value;
        }
        return values;
    }
};

// Splits each node near the median of its widest column. A few of its points decide both.
template <size_t kWidth>
class KdBuilder {
   public:
    explicit KdBuilder(Tree& tree) : tree_(tree), points_(tree.points.data()) {}

    void build(size_t n) {
        tree_.nodes.reserve(4 * n / kLeafRows);
        add_node(0, n);
        tree_.boxes.resize(tree_.nodes.size() * 2 * kWidth);
        for (size_t node = tree_.nodes.size(); node--;) fit_box(node);
    }

   private:
    static constexpr size_t kStride = kWidth + 1, kLeafRows = kWidth <= 4 ? 24 : 16;

    void add_node(u32 first, u32 end) {
        const size_t node = tree_.nodes.size();
        tree_.nodes.push_back({first, end, 0});
        if (end - first <= kLeafRows) return;
        const u32 middle = end - first > 128 ? split<15>(first, end) : split<7>(first, end);
        add_node(first, middle);
        tree_.nodes[node].right = tree_.nodes.size();
        add_node(middle, end);
    }

    template <size_t kSample>
    u32 split(u32 first, u32 end) {
        const u64 size = end - first, stratum = size / kSample;
        double sample[kWidth][kSample];
        for (size_t i = 0; i < kSample; i++) {
            random_ = random_ * 6364136223846793005 + 1;
            const size_t position = first + i * stratum + ((random_ >> 32) * stratum >> 32);
            for (size_t column = 0; column < kWidth; column++)
                sample[column][i] = points_[position * kStride + column];
        }
        size_t widest = (random_ >> 60) % kWidth;
        double most = 0;
        for (size_t column = 0; column < kWidth; column++) {
            double sum = 0, spread = 0;
            for (const double value : sample[column]) sum += value;
            for (const double value : sample[column]) spread += std::fabs(value * kSample - sum);
            if (spread > most) most = spread, widest = column;
        }
        double median = -kNoLimit;  // the greatest value that at most half lie below
        for (const double value : sample[widest]) {
            size_t below = 0;
            for (const double other : sample[widest]) below += other < value;
            median = std::max(median, below <= kSample / 2 ? value : -kNoLimit);
        }
        const u32 below = partition(first, end, widest, median);
        if (below - first > size / 4) return below;
        const u32 equal = partition(below, end, widest, std::nextafter(median, kNoLimit));
        return std::clamp<u32>(first + size / 2, below, equal);
    }

    // Lomuto's partition, without a branch. Returns where the points below `value` end.
    u32 partition(u32 first, u32 end, size_t column, double value) {
        double* __restrict const points = points_;
        size_t below = first;
        for (size_t position = first; position < end; position++) {
            double own[kStride], other[kStride];
            __builtin_memcpy(own, points + position * kStride, sizeof own);
            __builtin_memcpy(other, points + below * kStride, sizeof own);
            const bool is_below = points[position * kStride + column] < value;
            __builtin_memcpy(points + position * kStride, other, sizeof own);
            __builtin_memcpy(points + below * kStride, own, sizeof own);
            below += is_below;
        }
        return below;
    }

    void fit_box(size_t node) {
        const auto [first, end, right] = tree_.nodes[node];
        double box[2][kWidth];
        std::fill_n(box[0], kWidth, kNoLimit), std::fill_n(box[1], kWidth, -kNoLimit);
        if (right) {
            for (const size_t child : {node + 1, size_t{right}})
                include(tree_.box(child), tree_.box(child) + kWidth, box);
        } else {
            for (size_t position = first; position < end; position++)
                include(points_ + position * kStride, points_ + position * kStride, box);
        }
        __builtin_memcpy(&tree_.boxes[node * 2 * kWidth], box, sizeof box);
    }

    GPUKM_INLINE void include(const double* low, const double* high, double (&box)[2][kWidth]) {
        for (size_t column = 0; column < kWidth; column++) {
            box[0][column] = std::min(box[0][column], low[column]);
            box[1][column] = std::max(box[1][column], high[column]);
        }
    }

    Tree& tree_;
    double* const points_;
    u64 random_ = 0;
};

// Row i's values, as doubles, go to to[i * stride] and on.
template <class Real>
void widen_rows(const Rows& rows, double* to, size_t stride) {
    RowReader<Real> reader(rows);
    for (size_t row = 0; row < rows.n; row++) {
        const Real* x = reader[row];
        for (size_t column = 0; column < rows.d; column++) to[row * stride + column] = x[column];
    }
}

// Writes the row at each position to `order`.
inline Tree kd_tree(const Rows& rows, i32* order) {
    Tree tree;
    const size_t width = tree.width = std::bit_ceil(std::max<size_t>(rows.d, 2));
    tree.points.resize(rows.n * (width + 1));
    if (rows.type == Rows::kFloat64)
        widen_rows<double>(rows, tree.points.data(), width + 1);
    else
        widen_rows<float>(rows, tree.points.data(), width + 1);
    for (size_t row = 0; row < rows.n; row++) tree.points[row * (width + 1) + width] = row;
    if (width == 2) KdBuilder<2>(tree).build(rows.n);
    if (width == 4) KdBuilder<4>(tree).build(rows.n);
    if (width == 8) KdBuilder<8>(tree).build(rows.n);
    if (width == 16) KdBuilder<16>(tree).build(rows.n);
    for (size_t position = 0; position < rows.n; position++)
        order[position] = tree.point(position)[width];
    return tree;
}

}  // namespace gpukm::GPUKM_ISA
