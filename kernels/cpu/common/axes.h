// Projecting rows on a few leading axes. docs/design.md, "The leading axes", has the proof that
// any matrix P of spectral norm at most 1 gives a lower bound on every distance.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/base.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kAxisCount = 64;
constexpr size_t kMostProjectedColumns = 1 << 14;  // so that the projection errs by less than 1%

class Axes {
   public:
    static constexpr size_t kRows = 6;  // projected at once

    // `given` is [column, axis], and should be nearly orthonormal. It is shrunk by a bound on its
    // norm: by Gershgorin's theorem, no eigenvalue of P Pᵀ is above its greatest absolute row sum.
    Axes(const float* given, size_t d) : d_(d), matrix_(d * kAxisCount) {
        double greatest = 1;
        for (size_t axis = 0; axis < kAxisCount; axis++) {
            double products[kAxisCount] = {}, sum = 0;
            for (const float* column = given; column < given + d * kAxisCount; column += kAxisCount)
                for (size_t other = 0; other < kAxisCount; other++)
                    products[other] += double{column[axis]} * column[other];
            for (const double product : products) sum += std::fabs(product);
            require(std::isfinite(sum), "the axes must be finite");
            greatest = std::max(greatest, sum);
        }
        // Rounding the entries to float32 adds at most 8 * 2^-24 to the norm.
        const double shrink = (1 - 0x1p-19) / std::sqrt(greatest);
        for (size_t i = 0; i < matrix_.size(); i++) matrix_[i] = given[i] * shrink;
    }

    // Projects the first `count` of kRows rows, which are `stride` apart.
    void project(const float* rows, size_t count, size_t stride,
                 float (&out)[kRows][kAxisCount]) const {
        for (size_t axis = 0; axis < kAxisCount; axis += kVectors * kLanes<float>)
            count > 2 ? in_registers<kRows>(rows, stride, axis, out)
                      : in_registers<2>(rows, stride, axis, out);
    }

   private:
    static constexpr size_t kVectors = kVectorRegisters / 8;

    template <size_t kCount>
    GPUKM_INLINE void in_registers(const float* rows, size_t stride, size_t axis,
                                   float (&out)[kRows][kAxisCount]) const {
        Floats sums[kCount][kVectors] = {};
        const float* column = &matrix_[axis];
        for (size_t i = 0; i < d_; i++, column += kAxisCount) {
            GPUKM_UNROLL
            for (size_t r = 0; r < kCount; r++) {
                const Floats x = broadcast(rows[r * stride + i]);
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++)
                    sums[r][v] = multiply_add(x, load(column + v * kLanes<float>), sums[r][v]);
            }
        }
        GPUKM_UNROLL
        for (size_t r = 0; r < kCount; r++) {
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++)
                store(&out[r][axis + v * kLanes<float>], sums[r][v]);
        }
    }

    size_t d_;
    Buffer<float> matrix_;
};

}  // namespace gpukm::GPUKM_ISA
