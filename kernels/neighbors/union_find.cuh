// A lock-free union-find. Always parents[row] <= row, so there are no cycles, and a set's root is
// its lowest row whatever the order of the unions.
//
// A root gets a parent only through atomicCAS. Every other write replaces a parent by a more
// distant ancestor. So a stale read still leads to the root, and no memory fence is needed.
#include "common/common.cuh"

// Uses path splitting. `volatile` bypasses the L1 cache, which is not coherent between SMs.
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
        one = low, other = parent;  // another thread linked `high` first, so retry from there
    }
}
