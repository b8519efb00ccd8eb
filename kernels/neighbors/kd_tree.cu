// Builds a k-d tree, numbered as in labels.cuh, with one global sort per level. A node is split by
// rank rather than by value, so outliers and dense regions cannot unbalance the tree.
#include "common/rows.cuh"

constexpr int NODE_BITS = 26;  // 2^31 rows make 2^26 leaves

// Computes the sort keys for one level, whose nodes have `span` places each. A key is the node's
// number, then the leading bits of the row's value in the node's widest column.
//
// One warp per leaf. It estimates the columns' widths from 32 evenly spaced rows of the node. All
// the leaves of a node use the same 32 rows, so they choose the same column.
extern "C" __global__ void split_keys(Rows rows, const int* order, i64 span, u64* keys) {
    for (i64 leaf = warp_index(); leaf * WARP < rows.count; leaf += warp_count()) {
        const i64 node = leaf * WARP / span, first = node * span;
        const i64 size = min(span, rows.count - first);
        const Row sample = row_of(rows, order[first + (2 * lane() + 1) * size / (2 * WARP)]);
        double widest = -1, origin = 0;
        int axis = 0;
        for (int column = 0; column < rows.width; ++column) {
            const double value = widen(sample.values[column]);
            const double low = warp_min(value), high = warp_max(value);
            if (high - low > widest) {
                widest = high - low, axis = column;
                // A key keeps only 38 bits of a value, so subtract any offset that the rows share.
                origin = min(max(0.0, low), high);
            }
        }
        const i64 place = leaf * WARP + lane();
        if (place < rows.count) {
            const double value = widen(row_of(rows, order[place]).values[axis]) - origin;
            const i64 bits = __double_as_longlong(value);
            const u64 ordered = bits < 0 ? ~(u64)bits : (u64)bits | 1ull << 63;
            keys[place] = (u64)node << (64 - NODE_BITS) | ordered >> NODE_BITS;
        }
    }
}

// Applies `sources`, the argsort of the keys, to `order`.
extern "C" __global__ void reorder(const int* order, const i64* sources, int count, int* sorted) {
    for (i64 place = thread_index(); place < count; place += thread_count()) {
        sorted[place] = order[sources[place]];
    }
}

// Copies the chosen rows into `points`, [slots, pitch], as float64. Extra rows repeat the last one,
// and extra columns are zero.
extern "C" __global__ void gather_points(Rows rows, const int* chosen, int count, i64 slots,
                                         int pitch, double* points) {
    for (i64 index = thread_index(); index < slots * pitch; index += thread_count()) {
        const Row row = row_of(rows, chosen[min(index / pitch, (i64)count - 1)]);
        const int column = index % pitch;
        points[index] = column < rows.width ? widen(row.values[column]) : 0;
    }
}

// Computes the bounding boxes of one level, which has the nodes `nodes` to 2 * nodes - 1. `boxes`
// is [node, low or high, pitch]. For the leaves, pass the `count` points; for a higher level, pass
// null, and the children's boxes are joined. An empty box has low = inf and high = -inf.
extern "C" __global__ void bound_level(const double* points, int count, int pitch, i64 nodes,
                                       double* boxes) {
    for (i64 index = thread_index(); index < nodes * pitch; index += thread_count()) {
        const i64 nth = index / pitch, node = nodes + nth;
        const int column = index % pitch;
        double low = infinity(), high = -infinity();
        if (points) {
            for (i64 place = nth * WARP; place < (nth + 1) * WARP && place < count; ++place) {
                low = min(low, points[place * pitch + column]);
                high = max(high, points[place * pitch + column]);
            }
        } else {
            const double* children = boxes + 4 * node * pitch + column;
            low = min(children[0], children[2 * pitch]);
            high = max(children[pitch], children[3 * pitch]);
        }
        boxes[2 * node * pitch + column] = low;
        boxes[(2 * node + 1) * pitch + column] = high;
    }
}
