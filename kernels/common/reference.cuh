// The reference distance, which defines every label, and the cheaper estimate that spares it.
// The variant defines MANHATTAN.
#include "common/rows.cuh"

__device__ inline double term_of(double difference) {
    return MANHATTAN ? fabs(difference) : square(difference);
}

// A warp's work: a centre's reference distance from zero, which sparse rows start from.
template <class Center>
__device__ inline double reference_norm(const Center* center, int width) {
    double sum = 0;
    for (int column = lane(); column < width; column += WARP) {
        sum = add(sum, term_of(widen(center[column])));
    }
    return warp_sum(sum);
}

// A warp's work: the distance of a sparse row as if it were dense. Each lane keeps its own place
// among the stored values.
template <class Center>
__device__ inline double dense_distance(const Row& row, const Center* center, int width) {
    double sum = 0;
    for (int column = lane(), place = 0; column < width; column += WARP) {
        while (place < row.length && row.column(place) < column) ++place;
        const bool stored = place < row.length && row.column(place) == column;
        sum = add(sum, term_of((stored ? widen(row.values[place]) : 0.0) - widen(center[column])));
    }
    return warp_sum(sum);
}

// A warp's work: term i goes to lane i % 32. For a sparse row it is only the difference from the
// centre's norm, which `distance_to` completes.
template <class Center>
__device__ inline double reference_distance(const Row& row, const Center* center) {
    double sum = 0;
#pragma unroll 4
    for (int place = lane(); place < row.length; place += WARP) {
        const double coordinate = widen(center[row.column(place)]);
        const double term = term_of(widen(row.values[place]) - coordinate);
        sum = add(sum, SPARSE ? add(term, -term_of(coordinate)) : term);
    }
    return warp_sum(sum);
}

// Below this share of the centre's norm, a sparse sum gives way to the dense reference distance.
constexpr double CANCELLED = 0x1p-16;

struct Centers {
    const Real* values;
    const double* norms;  // for sparse rows only
    int count;
};

__device__ inline double distance_to(const Rows& rows, const Row& row, const Centers& centers,
                                     int center) {
    const Real* values = centers.values + (i64)center * rows.width;
    const double sum = reference_distance(row, values);
    if constexpr (SPARSE) {
        const double norm = centers.norms[center], distance = add(norm, sum);
        return distance < CANCELLED * norm ? dense_distance(row, values, rows.width) : distance;
    } else {
        return sum;
    }
}

enum Measure { EUCLIDEAN = 1, COSINE = 2 };  // the others report the distance as it is

__device__ inline double finished(double distance, int measure) {
    return measure == EUCLIDEAN ? sqrt(distance)
           : measure == COSINE  ? multiply(distance, 0.5)
                                : distance;
}

__device__ inline Real estimate_term(Real difference) {
    return MANHATTAN ? fabs(difference) : difference * difference;
}

// A dense row's direct distance in the centres' type, over columns first, first + stride, ...
template <class Center>
__device__ inline Real estimate(const Row& row, const Center* center, int first, int stride) {
    Real sum = 0;
#pragma unroll 4
    for (int column = first; column < row.length; column += stride) {
        sum += estimate_term(as_real(row.values[column]) - as_real(center[column]));
    }
    return sum;
}

constexpr Real ESTIMATE_UNDERFLOW = Real(sizeof(Real) == 4 ? 0x1p-100 : 0x1p-1000);

// Whatever has an estimate above this is certainly farther. Overflow only makes it infinite.
__device__ inline Real estimate_limit(Real distance, Real tolerance) {
    return (distance + ESTIMATE_UNDERFLOW) * tolerance;
}
