// Definitions shared by the Gaussian mixture kernels. gpukm/backends/mixture/ describes their
// inputs.
#include "common/rows.cuh"

constexpr int DIAGONAL = 0, TIED = 1, FULL = 2;  // the values of SHAPE, the covariance type
constexpr int PANEL = 16;  // interleaved components; GROUP in backends/mixture/screen.py

// The index of a component's first value, in an array of shape [component / PANEL, steps, component
// % PANEL]. Its later values follow at a stride of PANEL.
__device__ inline i64 place_in_panels(int component, i64 steps) {
    return component / PANEL * steps * PANEL + component % PANEL;
}

// For each component, the rows with a non-zero responsibility for it, in any order.
struct Members {
    int* counts;     // [component]; must start as zeros
    int* rows;       // [component, capacity]
    double* shares;  // [component, capacity]: the responsibilities
    int capacity;
};

__device__ inline void add_to_list(const Members& members, int component, int row, double share) {
    const i64 place = (i64)component * members.capacity + atomicAdd(members.counts + component, 1);
    members.rows[place] = row;
    members.shares[place] = share;
}
