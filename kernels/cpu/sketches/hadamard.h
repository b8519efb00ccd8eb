// The subsampled randomised Hadamard transform of dense rows, in d log d additions a row.
//
// Each row is rounded to integers whose sums are exact in float64. So this gives the bits of the
// matrix product in gpukm/backends/numpy/projection.py, although it adds in another order.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/base.h"
#include "common/rows.h"
#include "common/simd.h"
#include "common/sums.h"

namespace gpukm::GPUKM_ISA {

struct Hadamard {
    const double* signs;  // [column]: 1 or -1
    const i32* outputs;   // [dim]: which of the transform's values are kept
    size_t dim;
    int row_bits, lowest_exponent;
    double scale;
};

// The transform's stages whose pairs are a whole vector or more apart. `size` is a power of two.
GPUKM_INLINE void transform_across_vectors(double* values, size_t size) {
    constexpr size_t kStep = kLanes<double>;
    size_t gap = kStep;
    for (; 4 * gap <= size; gap *= 4) {  // two stages at once halve the loads and stores
        for (size_t first = 0; first < size; first += 4 * gap) {
            for (double* at = values + first; at < values + first + gap; at += kStep) {
                const Doubles a = load(at), b = load(at + gap);
                const Doubles c = load(at + 2 * gap), d = load(at + 3 * gap);
                store(at, (a + b) + (c + d));
                store(at + gap, (a - b) + (c - d));
                store(at + 2 * gap, (a + b) - (c + d));
                store(at + 3 * gap, (a - b) - (c - d));
            }
        }
    }
    if (gap == size) return;
    for (double* at = values; at < values + gap; at += kStep) {
        const Doubles a = load(at), b = load(at + gap);
        store(at, a + b);
        store(at + gap, a - b);
    }
}

template <class Real>
GPUKM_INLINE double largest_magnitude(const Real* x, size_t d) {
    Vector<Real> most{};
    for (size_t i = 0; i < d; i += kLanes<Real>)
        most = maximum(absolute(load_upto(x + i, d - i)), most);
    Real largest = 0;
    for (size_t lane = 0; lane < kLanes<Real>; lane++) largest = std::max(largest, most[lane]);
    return largest;
}

// `result` is [row of the block, dim].
template <class Real>
void project_hadamard(const Rows& rows, Span span, const Hadamard plan, Real* result) {
    constexpr size_t kStep = kLanes<double>;
    const size_t d = rows.d, size = std::max(std::bit_ceil(d), kStep);
    // The stages within a vector are done only for the kept values: each is a signed sum of lanes.
    double lane_signs[kStep][kStep];
    for (size_t output = 0; output < kStep; output++)
        for (size_t lane = 0; lane < kStep; lane++)
            lane_signs[output][lane] = std::popcount(output & lane) % 2 ? -1 : 1;
    RowReader<Real> reader(rows);
    Buffer<double> buffer(size);
    double* values = buffer.data();
    for (size_t row = span.first; row < span.end; row++) {
        const Real* x = reader[row];
        int exponent;
        std::frexp(largest_magnitude(x, d), &exponent);
        exponent = std::max(exponent, plan.lowest_exponent);
        const double factor = std::ldexp(1.0, plan.row_bits - exponent), unit = 1 / factor;
        size_t i = 0;
        for (; i < d; i += kStep) {
            const Doubles rounded = load_doubles_upto(x + i, d - i) * factor + kRounder - kRounder;
            store(values + i, rounded * load_upto(plan.signs + i, d - i));
        }
        std::fill(values + i, values + size, 0);
        if (row + 1 < span.end) reader.prefetch_row(row + 1);
        transform_across_vectors(values, size);
        for (size_t j = 0; j < plan.dim; j++) {
            const size_t output = plan.outputs[j], lane = output % kStep;
            const double sum = sum_lanes(load(values + output - lane) * load(lane_signs[lane]));
            result[row * plan.dim + j] = (sum + 0.0) * unit * plan.scale;
        }
    }
}

}  // namespace gpukm::GPUKM_ISA
