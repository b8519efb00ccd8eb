// Kernels that compute reference distances, one warp per distance.
#include "common/reference.cuh"

extern "C" __global__ void center_norms(const Real* centers, int count, int width, double* norms) {
    for (i64 center = warp_index(); center < count; center += warp_count()) {
        const double norm = reference_norm(centers + center * width, width);
        if (lane() == 0) norms[center] = norm;
    }
}

// costs[row] = the distance to centre labels[row], or to centre 0 if `labels` is null.
extern "C" __global__ void own_distances(Rows rows, Centers centers, int measure, const int* labels,
                                         double* costs) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const double cost =
            distance_to(rows, row_of(rows, index), centers, labels ? labels[index] : 0);
        if (lane() == 0) costs[index] = finished(cost, measure);
    }
}

// Writes entries `first` to `end` of the [row, centre] matrix of distance * scale, to `wide`
// (float64) or `narrow` (float32), whichever is not null.
extern "C" __global__ void all_distances(Rows rows, Centers centers, i64 first, i64 end,
                                         int measure, double scale, double* wide, float* narrow) {
    for (i64 pair = first + warp_index(); pair < end; pair += warp_count()) {
        const Row row = row_of(rows, pair / centers.count);
        double distance = finished(distance_to(rows, row, centers, pair % centers.count), measure);
        if (measure == COSINE && reference_norm(row.values, row.length) == 0) distance = 1;
        if (lane() == 0 && wide) wide[pair] = multiply(distance, scale);
        if (lane() == 0 && narrow) store(narrow + pair, multiply(distance, scale));
    }
}

// Scales each row to unit length; a zero row stays zero. `units` has the layout of rows.values.
extern "C" __global__ void unit_rows(Rows rows, Real* units) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        const double norm = reference_norm(row.values, row.length);
        const double length = norm < ZERO_ROW ? infinity() : sqrt(norm);
        for (int place = lane(); place < row.length; place += WARP) {
            store(units + (row.values - rows.values) + place, widen(row.values[place]) / length);
        }
    }
}

// Converts the reference distances in `distances`, [row, count], to the measure. `narrow` gets a
// float32 copy, unless it is null. One warp per row.
extern "C" __global__ void finish_distances(Rows rows, int count, int measure, double* distances,
                                            float* narrow) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        const bool no_direction = measure == COSINE && reference_norm(row.values, row.length) == 0;
        for (i64 at = index * count + lane(); at < (index + 1) * count; at += WARP) {
            distances[at] = no_direction ? 1 : finished(distances[at], measure);
            if (narrow) store(narrow + at, distances[at]);
        }
    }
}
