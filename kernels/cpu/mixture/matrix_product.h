// A float64 matrix product in a fixed order of roundings, which BLAS does not promise.
#pragma once

#include "common/base.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

// Entry (i, j) is data[i * row_stride + j * column_stride].
struct StridedMatrix {
    const double* data;
    size_t row_stride, column_stride = 1;
};

struct ProductShape {
    size_t rows, columns, depth;
};

// For each step from 0 to depth in turn, c[i][j] += a[i][step] * (sign * b[step][j]), unfused.
// The rows of b and of c are contiguous, and `sign` is 1 or -1.
void add_product(double* c, size_t c_stride, StridedMatrix a, const double* b, size_t b_stride,
                 ProductShape shape, double sign = 1);

}  // namespace gpukm::GPUKM_ISA
