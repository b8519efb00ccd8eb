// The reference distance, which decides every label, and a cheaper estimate of it.
//
// The reference distance is a float64 sum in a fixed order (docs/design.md), computed by a whole
// warp. The estimate is the same sum in Real.
//
// Parameters: MANHATTAN and CHEBYSHEV, which takes the largest term in place of the sum. If neither
// is set, distances are squared Euclidean.
#include "common/rows.cuh"

__device__ inline double term_of(double difference) {
    return MANHATTAN || CHEBYSHEV ? fabs(difference) : square(difference);
}

__device__ inline double joined(double sum, double term) {
    return CHEBYSHEV ? max(sum, term) : add(sum, term);
}

__device__ inline double warp_joined(double sum) {
    return CHEBYSHEV ? warp_max(sum) : warp_sum(sum);
}

// The reference distance from `center` to the zero vector. Called by a whole warp.
template <class Center>
__device__ inline double reference_norm(const Center* center, int width) {
    double sum = 0;
    for (int column = lane(); column < width; column += WARP) {
        sum = joined(sum, term_of(widen(center[column])));
    }
    return warp_joined(sum);
}

// The reference distance that a CSR row would have if it were dense. Called by a whole warp; each
// lane steps through the stored values on its own.
template <class Center>
__device__ inline double dense_distance(const Row& row, const Center* center, int width) {
    double sum = 0;
    for (int column = lane(), place = 0; column < width; column += WARP) {
        while (place < row.length && row.column(place) < column) ++place;
        const bool stored = place < row.length && row.column(place) == column;
        sum =
            joined(sum, term_of((stored ? widen(row.values[place]) : 0.0) - widen(center[column])));
    }
    return warp_joined(sum);
}

// Called by a whole warp: lane i % 32 adds term i. For a CSR row this is the distance minus the
// centre's norm, a sum over the stored values alone. `distance_to` adds the norm.
template <class Center>
__device__ inline double reference_distance(const Row& row, const Center* center) {
    double sum = 0;
#pragma unroll 4
    for (int place = lane(); place < row.length; place += WARP) {
        const double coordinate = widen(center[row.column(place)]);
        const double term = term_of(widen(row.values[place]) - coordinate);
        sum = joined(sum, SPARSE ? add(term, -term_of(coordinate)) : term);
    }
    return warp_joined(sum);
}

// If a CSR row's distance is below this fraction of the centre's norm, the two parts have
// cancelled, and `dense_distance` is used instead.
constexpr double CANCELLED = 0x1p-16;

struct Centers {
    const Real* values;
    const double* norms;  // [centre]: its reference_norm; for CSR rows only
    int count;
};

// The reference distance from a dense or CSR row to a centre. Called by a whole warp.
__device__ inline double distance_to(const Rows& rows, const Row& row, const Centers& centers,
                                     int center) {
    const Real* values = centers.values + (i64)center * rows.width;
    if (SPARSE && CHEBYSHEV) return dense_distance(row, values, rows.width);
    const double sum = reference_distance(row, values);
    if constexpr (SPARSE) {
        const double norm = centers.norms[center], distance = add(norm, sum);
        return distance < CANCELLED * norm ? dense_distance(row, values, rows.width) : distance;
    } else {
        return sum;
    }
}

enum Measure { EUCLIDEAN = 1, COSINE = 2 };  // any other is the reference distance itself

// Converts a reference distance to the measure that was asked for. For unit vectors, the cosine
// distance is half the squared distance.
__device__ inline double finished(double distance, int measure) {
    return measure == EUCLIDEAN ? sqrt(distance)
           : measure == COSINE  ? multiply(distance, 0.5)
                                : distance;
}

__device__ inline Real estimate_term(Real difference) {
    return MANHATTAN || CHEBYSHEV ? fabs(difference) : difference * difference;
}

__device__ inline Real joined_estimate(Real sum, Real term) {
    return CHEBYSHEV ? max(sum, term) : sum + term;
}

// The estimate for a dense row, summed over columns first, first + stride, ...
template <class Center>
__device__ inline Real estimate(const Row& row, const Center* center, int first, int stride) {
    Real sum = 0;
#pragma unroll 4
    for (int column = first; column < row.length; column += stride) {
        sum += estimate_term(as_real(row.values[column]) - as_real(center[column]));
    }
    return sum;
}
