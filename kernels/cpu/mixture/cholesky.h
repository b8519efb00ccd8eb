// From a covariance to the factor of its inverse, and from a factor to the matrix that it is of.
// backends/numpy/cholesky.py is the twin.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/matrix_product.h"

namespace gpukm::GPUKM_ISA {

constexpr double kLeastPivot = 0x1p-48;
constexpr size_t kBlockRows = 32;

inline void subtract_multiple(double* to, const double* from, double multiple, size_t count) {
    size_t i = 0;
    for (; i + kLanes<double> <= count; i += kLanes<double>)
        store(to + i, load(to + i) - multiple * load(from + i));
    for (; i < count; i++) to[i] -= multiple * from[i];
}

// Gives a block of rows the steps of all the rows above it. A step changes the columns up to its
// own, and those from the changed row's own on.
inline void eliminate_by_finished_rows(double* work, size_t d, Span rows) {
    double* block = work + rows.first * d;
    const size_t count = rows.end - rows.first;
    for (size_t step = 0; step < rows.first; step += kBlockRows) {
        const double* pivots = work + step * d;
        const StridedMatrix multiples{pivots + rows.first, 1, d};
        double triangle[kBlockRows * kBlockRows] = {};
        for (size_t i = 0; i < kBlockRows; i++)
            std::copy_n(pivots + i * d + step, i + 1, triangle + i * kBlockRows);
        add_product(block, d, multiples, pivots, d, {count, step, kBlockRows}, -1);
        add_product(block + step, d, multiples, triangle, kBlockRows,
                    {count, kBlockRows, kBlockRows}, -1);
        add_product(block + rows.first, d, multiples, pivots + rows.first, d,
                    {count, d - rows.first, kBlockRows}, -1);
    }
    for (size_t i = 0; i < count; i++) std::fill_n(block + i * d + rows.first, i, 0);
}

// Blocked for the cache, but every entry gets the twin's operations in the twin's order.
inline bool eliminate(const double* covariance, size_t d, double* work) {
    for (size_t first = 0; first < d; first += kBlockRows) {
        const size_t end = std::min(first + kBlockRows, d);
        for (size_t row = first; row < end; row++) {
            std::fill_n(work + row * d, row, 0);
            std::copy_n(covariance + row * d + row, d - row, work + row * d + row);
        }
        eliminate_by_finished_rows(work, d, {first, end});
        for (size_t step = first; step < end; step++) {
            double* pivots = work + step * d;
            if (!(pivots[step] > kLeastPivot * covariance[step * d + step])) return false;
            const double root = std::sqrt(pivots[step]);
            pivots[step] = 1;
            for (size_t a = 0; a < d; a++) pivots[a] /= root;
            for (size_t row = step + 1; row < end; row++) {
                subtract_multiple(work + row * d, pivots, pivots[row], step + 1);
                subtract_multiple(work + row * d + row, pivots + row, pivots[row], d - row);
            }
        }
    }
    return true;
}

inline void precision_factor(const double* covariance, size_t d, double largest, double* factor) {
    bool usable = eliminate(covariance, d, factor);
    for (size_t row = 0; row < d; row++) {
        for (size_t a = 0; a <= row; a++) {
            const double value = std::exchange(factor[row * d + a], 0);
            factor[a * d + row] = value;
            usable &= std::abs(value) <= largest;
        }
    }
    if (!usable) std::fill_n(factor, d * d, std::numeric_limits<double>::quiet_NaN());
}

// Of factor @ factor.T, the given rows up to the diagonal, and their mirror image.
inline void times_transpose(const double* factor, size_t d, Span rows, double* product) {
    const size_t count = rows.end - rows.first;
    Buffer<double> transposed(d * count), sums(rows.end * count);
    size_t zeros = d;  // how many leading columns are zero in all these rows
    for (size_t i = 0; i < count; i++) {
        for (size_t a = 0; a < d; a++) {
            transposed[a * count + i] = factor[(rows.first + i) * d + a];
            if (a < zeros && transposed[a * count + i]) zeros = a;
        }
    }
    add_product(sums.data(), count, {factor + zeros, d}, transposed.data() + zeros * count, count,
                {rows.end, count, d - zeros});
    for (size_t a = 0; a < rows.end; a++) {
        for (size_t row = rows.first; row < rows.end; row++)
            product[a * d + row] = product[row * d + a] = sums[a * count + row - rows.first];
    }
}

}  // namespace gpukm::GPUKM_ISA
