// The factor of one covariance's inverse. backends/numpy/cholesky.py is the twin.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <utility>

#include "common/simd.h"
#include "mixture/screen.h"

namespace gpukm::GPUKM_ISA {

constexpr double kLeastPivot = 0x1p-48;

inline void subtract_multiple(double* to, const double* from, double multiple, size_t count) {
    size_t i = 0;
    for (; i + kLanes<double> <= count; i += kLanes<double>)
        store(to + i, load(to + i) - multiple * load(from + i));
    for (; i < count; i++) to[i] -= multiple * from[i];
}

// Eliminates a strip of rows at a time, so that each finished row is reused while in the cache.
// Every entry still gets the twin's operations in the twin's order.
inline bool eliminate(const double* covariance, size_t d, double* work) {
    for (size_t row = 0; row < d; row++) {
        for (size_t a = 0; a < d; a++) work[row * d + a] = a < row ? 0 : covariance[row * d + a];
    }
    for (size_t first = 0; first < d; first += kStrip) {
        const size_t end = std::min(first + kStrip, d);
        for (size_t step = 0; step < end; step++) {
            double* pivots = work + step * d;
            if (step >= first) {
                if (!(pivots[step] > kLeastPivot * covariance[step * d + step])) return false;
                const double root = std::sqrt(pivots[step]);
                pivots[step] = 1;
                for (size_t a = 0; a < d; a++) pivots[a] /= root;
            }
            for (size_t row = std::max(first, step + 1); row < end; row++) {
                subtract_multiple(work + row * d, pivots, pivots[row], step + 1);
                subtract_multiple(work + row * d + row, pivots + row, pivots[row], d - row);
            }
        }
    }
    return true;
}

inline void precision_factor(const double* covariance, size_t d, double* factor) {
    bool usable = eliminate(covariance, d, factor);
    for (size_t row = 0; row < d; row++) {
        for (size_t a = 0; a <= row; a++) {
            const double value = std::exchange(factor[row * d + a], 0);
            factor[a * d + row] = value;
            usable &= std::abs(value) <= DBL_MAX;
        }
    }
    if (!usable) std::fill_n(factor, d * d, std::numeric_limits<double>::quiet_NaN());
}

}  // namespace gpukm::GPUKM_ISA
