// The graph of groups of nodes. backends/numpy/graphs/leiden.py is the twin.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "graphs/graph.h"
#include "graphs/link_totals.h"

namespace gpukm {

struct OwnedLinks {
    std::vector<i32> neighbors;
    std::vector<double> weights;
};

// Fills the count + 1 `offsets`, and returns the links that they index.
inline OwnedLinks aggregate(const Threads& threads, Graph graph, const i32* groups, size_t count,
                            i64* offsets) {
    constexpr size_t kMostBlocks = 256;
    const Members members(graph.n, groups, count);

    // A group's place is known only once the earlier ones are counted, so blocks keep their own.
    const size_t size = count / kMostBlocks + 1;
    std::vector<OwnedLinks> blocks((count + size - 1) / size);
    const double nanoseconds = 1 + 8.0 * graph.offsets[graph.n] / blocks.size();
    threads.for_spans(blocks.size(), nanoseconds, [&](Span span) {
        LinkTotals totals;
        for (size_t group = span.first * size; group < std::min(span.end * size, count); group++) {
            OwnedLinks& block = blocks[group / size];
            const size_t before = block.neighbors.size();
            for (size_t i = members.starts[group]; i < members.starts[group + 1]; i++) {
                graph.prefetch_ahead(&members.nodes[i], graph.n - i);
                totals.list(graph, members.nodes[i], groups,
                            [&](i32, i32 other, i64) { return size_t(other) != group; });
            }
            totals.sum([&](i32 other, double weight) {
                block.neighbors.push_back(other), block.weights.push_back(weight);
            });
            offsets[group + 1] = block.neighbors.size() - before;
        }
    });
    offsets[0] = 0;
    std::partial_sum(offsets, offsets + count + 1, offsets);
    OwnedLinks all;
    all.neighbors.reserve(offsets[count]), all.weights.reserve(offsets[count]);
    for (OwnedLinks& block : blocks) {
        all.neighbors.insert(all.neighbors.end(), block.neighbors.begin(), block.neighbors.end());
        all.weights.insert(all.weights.end(), block.weights.begin(), block.weights.end());
        block = {};
    }
    return all;
}

}  // namespace gpukm
