// Definitions shared by cluster_means.cu and pair_table.cu.
#include "common/common.cuh"

enum Linkage { WARD = 0, AVERAGE = 1, COMPLETE = 2 };

// A cluster, and the cost of merging with it. Ordered by cost, and then by cluster number.
struct Nearest {
    double cost;
    int cluster;

    __device__ static Nearest none() { return {infinity(), 0x7fffffff}; }

    __device__ bool operator<(const Nearest& other) const {
        return cost < other.cost || (cost == other.cost && cluster < other.cluster);
    }

    __device__ void keep(Nearest other) {
        if (other < *this) *this = other;
    }

    __device__ Nearest least_in_warp() const {
        const double least = warp_min(cost);
        return {least, warp_min(cost == least ? cluster : none().cluster)};
    }
};
