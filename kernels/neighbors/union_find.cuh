// A forest that many threads change at once, without locks. A row's parent is never above it, so
// there is no cycle, and a tree's root is its lowest row in whatever order the unions come.
//
// Only atomicCAS gives a root a parent. Any other write replaces a parent by a further ancestor,
// so a value that is out of date still leads to the root, and no fence is needed.
#include "common/common.cuh"

// With path splitting. Volatile accesses go past the L1 cache, which other processors do not see.
__device__ inline int find_root(volatile int* parents, int row) {
    int parent = parents[row];
    while (parent != row) {
        const int next = parents[parent];
        if (next != parent) parents[row] = next;
        row = parent, parent = next;
    }
    return row;
}

__device__ inline void unite(int* parents, int one, int other) {
    while (true) {
        one = find_root(parents, one), other = find_root(parents, other);
        if (one == other) return;
        const int low = min(one, other), high = max(one, other);
        const int parent = atomicCAS(parents + high, high, low);
        if (parent == high) return;
        one = low, other = parent;  // another thread gave it a parent first
    }
}
