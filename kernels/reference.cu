// Reference distances, a warp to each.
#include "reference.cuh"

extern "C" __global__ void center_norms(const Real* centers, int count, int width, double* norms) {
    for (i64 center = warp_index(); center < count; center += warp_count()) {
        double sum = 0;
        for (int column = lane(); column < width; column += WARP) {
            sum = add(sum, square(widen(centers[center * width + column])));
        }
        sum = warp_sum(sum);
        if (lane() == 0) norms[center] = sum;
    }
}

// From each row to its own centre; without labels, to the first.
extern "C" __global__ void own_distances(Rows rows, Centers centers, const int* labels,
                                         double* costs) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const double cost =
            distance_to(rows, row_of(rows, index), centers, labels ? labels[index] : 0);
        if (lane() == 0) costs[index] = max(cost, 0.0);  // the sparse form can round below zero
    }
}

// distances[row, centre], not squared.
extern "C" __global__ void all_distances(Rows rows, Centers centers, Real* distances) {
    for (i64 pair = warp_index(); pair < (i64)rows.count * centers.count; pair += warp_count()) {
        const Row row = row_of(rows, pair / centers.count);
        const double cost = distance_to(rows, row, centers, pair % centers.count);
        if (lane() == 0) store(distances + pair, sqrt(max(cost, 0.0)));
    }
}
