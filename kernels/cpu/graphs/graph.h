// A weighted graph, and what the steps of Leiden's algorithm share.
#pragma once

#include <numeric>
#include <vector>

#include "common/base.h"

namespace gpukm {

// CSR. Leiden's weights are whole numbers, so their sums are exact in any order.
struct Graph {
    size_t n;
    const i64* offsets;
    const i32* neighbors;
    const double* weights;

    size_t links(size_t node) const { return offsets[node + 1] - offsets[node]; }

    // Nodes are visited in random order, so a loop asks for those that it will soon come to.
    GPUKM_INLINE void prefetch_ahead(const i32* nodes, size_t left) const {
        constexpr size_t kAhead = 4, kMostLinks = 32;
        if (left <= 2 * kAhead) return;
        __builtin_prefetch(offsets + nodes[2 * kAhead]);
        const size_t first = offsets[nodes[kAhead]];
        prefetch(neighbors + first, kMostLinks * sizeof *neighbors);
        prefetch(weights + first, kMostLinks * sizeof *weights);
    }
};

// What a move gains, up to a constant: its link - penalty x its degree x the community's volume.
struct Gain {
    double penalty;    // the resolution, over the total of the degrees
    double tolerance;  // a move must gain more than this times the node's degree
};

// The nodes of each of `count` groups. They keep their `order`, or without one their own.
struct Members {
    std::vector<u32> starts;
    std::vector<i32> nodes;

    Members(size_t n, const i32* groups, size_t count, const i32* order = nullptr)
        : starts(count + 1), nodes(n) {
        const auto node_at = [&](size_t i) { return order ? order[i] : i32(i); };
        for (size_t i = 0; i < n; i++) starts[groups[node_at(i)]]++;
        std::partial_sum(starts.begin(), starts.end(), starts.begin());
        for (size_t i = n; i--;) nodes[--starts[groups[node_at(i)]]] = node_at(i);
    }
};

}  // namespace gpukm
