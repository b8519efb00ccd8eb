// What the kernels of Gaussian mixtures share. backends/mixture/ describes their operands.
#include "common/rows.cuh"

constexpr int DIAGONAL = 0, TIED = 1, FULL = 2;  // SHAPE
constexpr int GROUP = 16;

// Where a component's first value is in a [group, step, component] array.
__device__ inline i64 place_in_groups(int component, i64 steps) {
    return component / GROUP * steps * GROUP + component % GROUP;
}

// For each component, the rows that it has a share of, in any order.
struct Members {
    int* counts;     // [component], from zeros
    int* rows;       // [component, place]
    double* shares;  // the same
    int capacity;
};

__device__ inline void enrol(const Members& members, int component, int row, double share) {
    const i64 place = (i64)component * members.capacity + atomicAdd(members.counts + component, 1);
    members.rows[place] = row;
    members.shares[place] = share;
}
