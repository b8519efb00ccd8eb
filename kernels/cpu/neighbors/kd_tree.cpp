// Builds a k-d tree. A sample decides the first levels, so that all the threads can send the rows
// to their subtrees at once. Then each thread splits whole subtrees.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

// Splits each node near the median of its widest column. A few of its points decide both.
template <size_t kWidth>
class KdSplitter {
   public:
    std::vector<Node> nodes;  // the subtree's, numbered from its root

    KdSplitter(double* points, u32 first, u32 end) : points_(points), random_(first) {
        nodes.reserve(4 * (end - first) / kLeafRows);
        add_node(first, end);
    }

   private:
    static constexpr size_t kStride = kWidth + 1, kLeafRows = kWidth <= 4 ? 24 : 16;

    void add_node(u32 first, u32 end) {
        const size_t node = nodes.size();
        nodes.push_back({first, end, 0});
        if (end - first <= kLeafRows) return;
        const u32 middle = end - first > 128 ? split<15>(first, end) : split<7>(first, end);
        add_node(first, middle);
        nodes[node].right = nodes.size();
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

    double* const points_;
    u64 random_;
};

template <size_t kWidth>
class KdBuilder {
   public:
    KdBuilder(const Threads& threads, const Rows& rows, Tree& tree, i32* order)
        : rows_(rows),
          tree_(tree),
          buckets_(std::min(std::bit_floor(rows.n / kBucketRows + 1), Threads::kMostBuckets)),
          planes_(buckets_),
          subtrees_(buckets_),
          roots_(buckets_) {
        std::vector<Point> sample(buckets_ > 1 ? kSampled * buckets_ : 0);
        for (size_t i = 0; i < sample.size(); i++)
            sample[i] = point(i * rows.n / sample.size() + i * i % (rows.n / sample.size()));
        choose_planes(1, sample);

        tree.width = kWidth, tree.points = Unset<double>(rows.n * (kWidth + 1));
        starts_ = threads.distribute(
            rows.n, buckets_, 20 + 2 * kWidth, [&](size_t row) { return bucket_of(point(row)); },
            [&](size_t row, size_t position) {
                std::ranges::copy(point(row), &tree.points[position * (kWidth + 1)]);
            });
        const double bucket_rows = double(rows.n) / buckets_;
        threads.for_each(buckets_, bucket_rows * (30 + 4 * kWidth), [&](size_t bucket) {
            const size_t first = starts_[bucket], end = starts_[bucket + 1];
            if (first == end) return;
            subtrees_[bucket] = KdSplitter<kWidth>(tree.points.data(), first, end).nodes;
            for (size_t at = first; at < end; at++) order[at] = tree.point(at)[kWidth];
        });

        add_nodes(0, buckets_);
        threads.for_each(buckets_, bucket_rows, [&](size_t bucket) {
            size_t to = roots_[bucket];
            for (const auto [first, end, right] : subtrees_[bucket])
                tree.nodes[to++] = {first, end, right ? right + roots_[bucket] : 0};
        });
        tree.boxes = Unset<double>(tree.nodes.size() * 2 * kWidth);
        tree.for_each_node(threads, 2 * kWidth, [&](size_t node) { fit_box(node); });
    }

   private:
    static constexpr size_t kBucketRows = 512, kSampled = 16;  // the least, and per bucket

    using Point = std::array<double, kWidth + 1>;  // as in `Tree::points`

    // A point is above it if its (value in the column, row) is at least this pair.
    struct Plane {
        size_t column = 0;
        double value = 0, row = 0;

        GPUKM_INLINE bool has_above(const Point& x) const {
            return bool((x[column] > value) | (int{x[column] == value} & (x[kWidth] >= row)));
        }
    };

    GPUKM_INLINE Point point(size_t row) const {
        Point x{};
        read_point<kWidth>(rows_, row, x.data());
        x[kWidth] = row;
        return x;
    }

    // Plane i has the planes 2i and 2i + 1 below it, and the buckets are numbered on from them.
    GPUKM_INLINE size_t bucket_of(const Point& x) const {
        size_t plane = 1;
        while (plane < buckets_) plane = 2 * plane + planes_[plane].has_above(x);
        return plane - buckets_;
    }

    void choose_planes(size_t number, std::span<Point> sample) {
        if (number >= buckets_ || sample.empty()) return;
        Point sums{}, spreads{};
        for (const Point& x : sample)
            for (size_t column = 0; column < kWidth; column++) sums[column] += x[column];
        for (const Point& x : sample)
            for (size_t column = 0; column < kWidth; column++)
                spreads[column] += std::fabs(x[column] * sample.size() - sums[column]);
        const size_t column = std::ranges::max_element(spreads) - spreads.begin();
        const auto median = sample.begin() + sample.size() / 2;
        std::ranges::nth_element(sample, median, {},
                                 [=](const Point& x) { return std::pair(x[column], x[kWidth]); });
        // Equal values stay together if that leaves a third of the sample on each side.
        Plane& plane = planes_[number] = {column, (*median)[column], (*median)[kWidth]};
        const auto is_below = [&](const Point& x) { return !plane.has_above(x); };
        for (const double row : {0.0, kNoLimit, plane.row}) {
            plane.row = row;
            const size_t below = std::ranges::count_if(sample, is_below);
            if (3 * std::min(below, sample.size() - below) >= sample.size()) break;
        }
        const size_t below =
            std::partition(sample.begin(), sample.end(), is_below) - sample.begin();
        choose_planes(2 * number, sample.first(below));
        choose_planes(2 * number + 1, sample.subspan(below));
    }

    // Adds the nodes above these buckets, of which some may be empty, and room for their own.
    void add_nodes(size_t first, size_t end) {
        const size_t node = tree_.nodes.size(), middle = (first + end) / 2;
        if (end - first == 1) {
            roots_[first] = node;
            return tree_.nodes.resize(node + subtrees_[first].size());
        }
        if (starts_[first] == starts_[middle]) return add_nodes(middle, end);
        if (starts_[middle] == starts_[end]) return add_nodes(first, middle);
        tree_.nodes.push_back({u32(starts_[first]), u32(starts_[end]), 0});
        add_nodes(first, middle);
        tree_.nodes[node].right = tree_.nodes.size();
        add_nodes(middle, end);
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
                include(tree_.point(position), tree_.point(position), box);
        }
        __builtin_memcpy(&tree_.boxes[node * 2 * kWidth], box, sizeof box);
    }

    GPUKM_INLINE void include(const double* low, const double* high, double (&box)[2][kWidth]) {
        for (size_t column = 0; column < kWidth; column++) {
            box[0][column] = std::min(box[0][column], low[column]);
            box[1][column] = std::max(box[1][column], high[column]);
        }
    }

    const Rows& rows_;
    Tree& tree_;
    const size_t buckets_;
    std::vector<Plane> planes_;
    std::vector<size_t> starts_;               // by bucket: its first position
    std::vector<std::vector<Node>> subtrees_;  // its nodes
    std::vector<u32> roots_;                   // and the number of the first of those in the tree
};

Tree kd_tree(const Threads& threads, const Rows& rows, i32* order) {
    Tree tree;
    const size_t width = std::bit_ceil(std::max<size_t>(rows.d, 2));
    if (width == 2) KdBuilder<2>(threads, rows, tree, order);
    if (width == 4) KdBuilder<4>(threads, rows, tree, order);
    if (width == 8) KdBuilder<8>(threads, rows, tree, order);
    if (width == 16) KdBuilder<16>(threads, rows, tree, order);
    return tree;
}

}  // namespace gpukm::GPUKM_ISA
