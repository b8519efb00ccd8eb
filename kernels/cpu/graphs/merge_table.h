// A tree's edges as a table of merges. gpukm/backends/numpy/graphs/edges.py is the twin.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/union_find.h"

namespace gpukm {

// SciPy's table of the merges that n - 1 edges make in turn: [merge][lower, higher, size].
inline void merge_table(const i32* edges, size_t n, i32* table) {
    std::vector<i32> parents(n), clusters(n), sizes(n, 1);  // the last two are indexed by root
    std::iota(parents.begin(), parents.end(), 0);
    std::iota(clusters.begin(), clusters.end(), 0);
    const UnionFind sets(parents.data());
    for (size_t merge = 0; merge + 1 < n; merge++) {
        const i32 a = sets.root(edges[2 * merge]), b = sets.root(edges[2 * merge + 1]);
        require(a != b, "the edges are not a tree");
        i32* row = table + 3 * merge;
        row[0] = std::min(clusters[a], clusters[b]), row[1] = std::max(clusters[a], clusters[b]);
        const i32 root = sets.unite(a, b);
        row[2] = sizes[root] = sizes[a] + sizes[b];
        clusters[root] = n + merge;
    }
}

}  // namespace gpukm
