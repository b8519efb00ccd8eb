#include "mixture/matrix_product.h"

#include <algorithm>

namespace gpukm::GPUKM_ISA {
namespace {

// A tile of c stays in half the registers while it takes kDepth steps from a packed strip of b.
constexpr size_t kRows = 4, kVectors = kVectorRegisters / 2 / kRows, kDepth = 32;
constexpr size_t kColumns = kVectors * kLanes<double>;

using Strip = Doubles[kDepth][kVectors];

GPUKM_INLINE void add_tile(double* const (&c)[kRows], const double* const (&a)[kRows],
                           size_t a_step, const Strip& b, size_t depth) {
    Doubles sums[kRows][kVectors];
    GPUKM_UNROLL
    for (size_t i = 0; i < kRows * kVectors; i++)
        sums[i / kVectors][i % kVectors] = load(c[i / kVectors] + i % kVectors * kLanes<double>);
    for (size_t step = 0; step < depth; step++) {
        GPUKM_UNROLL
        for (size_t i = 0; i < kRows * kVectors; i++)
            sums[i / kVectors][i % kVectors] +=
                a[i / kVectors][step * a_step] * b[step][i % kVectors];
    }
    GPUKM_UNROLL
    for (size_t i = 0; i < kRows * kVectors; i++)
        store(c[i / kVectors] + i % kVectors * kLanes<double>, sums[i / kVectors][i % kVectors]);
}

void add_strip(double* c, size_t c_stride, StridedMatrix a, const Strip& b, ProductShape shape) {
    const bool is_whole = shape.columns == kColumns;
    double padded[kRows][kColumns] = {};  // stands in for a tile that is narrower than the strip
    for (size_t first = 0; first < shape.rows; first += kRows) {
        double *to[kRows], *tile[kRows];
        const double* from[kRows];
        for (size_t i = 0; i < kRows; i++) {
            const size_t row = std::min(first + i, shape.rows - 1);  // the last may be done again
            to[i] = c + row * c_stride, from[i] = a.data + row * a.row_stride;
            tile[i] = is_whole ? to[i] : padded[i];
            if (!is_whole) std::copy_n(to[i], shape.columns, padded[i]);
        }
        add_tile(tile, from, a.column_stride, b, shape.depth);
        for (size_t i = 0; i < kRows && !is_whole; i++)
            std::copy_n(padded[i], shape.columns, to[i]);
    }
}

}  // namespace

void add_product(double* c, size_t c_stride, StridedMatrix a, const double* b, size_t b_stride,
                 ProductShape shape, double sign) {
    for (size_t step = 0; step < shape.depth; step += kDepth) {
        const size_t depth = std::min(kDepth, shape.depth - step);
        const StridedMatrix left{a.data + step * a.column_stride, a.row_stride, a.column_stride};
        for (size_t first = 0; first < shape.columns; first += kColumns) {
            const size_t columns = std::min(kColumns, shape.columns - first);
            Strip strip;
            for (size_t i = 0; i < depth; i++) {
                const double* from = b + (step + i) * b_stride + first;
                prefetch(from + 2 * kColumns, sizeof strip[i]);
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++) {
                    const size_t j = std::min(v * kLanes<double>, columns);
                    strip[i][v] = load_upto(from + j, columns - j) * sign;
                }
            }
            add_strip(c + first, c_stride, left, strip, {shape.rows, columns, depth});
        }
    }
}

}  // namespace gpukm::GPUKM_ISA
