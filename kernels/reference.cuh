// The reference distance, which defines every label, and the cheaper estimate that spares it.
// The variant defines MANHATTAN.
#include "rows.cuh"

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

// A warp's work: term i goes to lane i % 32. Sparse rows need the centre's norm.
template <class Center>
__device__ inline double reference_distance(const Row& row, const Center* center, double norm = 0) {
    double sum = 0;
#pragma unroll 4
    for (int place = lane(); place < row.length; place += WARP) {
        const double coordinate = widen(center[row.column(place)]);
        const double term = term_of(widen(row.values[place]) - coordinate);
        sum = add(sum, SPARSE ? add(term, -term_of(coordinate)) : term);
    }
    sum = warp_sum(sum);
    return SPARSE ? add(norm, sum) : sum;
}

struct Centers {
    const Real* values;
    const double* norms;  // for sparse rows only
    int count;
};

__device__ inline double distance_to(const Rows& rows, const Row& row, const Centers& centers,
                                     int center) {
    const Real* values = centers.values + (i64)center * rows.width;
    return reference_distance(row, values, SPARSE ? centers.norms[center] : 0);
}

enum Measure { EUCLIDEAN = 1, COSINE = 2 };  // the others report the distance as it is

__device__ inline double finished(double distance, int measure) {
    distance = max(distance, 0.0);  // the sparse form can round below zero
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
