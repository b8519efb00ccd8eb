// Sums over the columns for a tile of pairs of rows, in float64. Each SIMD lane has an *own* row,
// and the *other* rows are broadcast, so no step adds across a vector.
//
// The columns are split among 32 partial sums, which are then folded in halves. For
// differences, those are the reference distance's lanes. For a dot product any split gives the same
// error bound, so each partial sum takes consecutive columns.
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/reference.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kOwnVectors = 2, kOwnRows = kOwnVectors * kLanes<double>, kOtherRows = 6;

struct PairTile {
    Doubles sums[kOtherRows][kOwnVectors];

    double at(size_t own, size_t other) const {
        return sums[other][own / kLanes<double>][own % kLanes<double>];
    }
};

// Term::kPlain stands for the product.
template <Term kTerm>
class PairTiles {
   public:
    PairTiles(size_t d, size_t own_rows)
        : d_(d),
          run_((d + kReferenceLanes - 1) / kReferenceLanes),
          own_(round_up(own_rows, kOwnRows) * d) {}

    // Own rows are stored as [tile][column, in the order of the partial sums][row].
    void put_own(size_t row, const double* x) {
        double* to = &own_[row / kOwnRows * kOwnRows * d_ + row % kOwnRows];
        for (size_t part = 0; part < kReferenceLanes; part++)
            for (size_t i = first(part); i < end(part); i += kStep, to += kOwnRows) *to = x[i];
    }

    // `others` are kOtherRows rows, `stride` apart.
    const PairTile& sums(size_t own_tile, const double* others, size_t stride) {
        const double* own = &own_[own_tile * kOwnRows * d_];
        size_t count = std::min(d_, kReferenceLanes);
        for (size_t part = 0; part < count; part++) {
            Doubles sums[kOtherRows][kOwnVectors] = {};
            for (size_t i = first(part), last = end(part); i < last; i += kStep) {
                GPUKM_UNROLL
                for (size_t r = 0; r < kOtherRows; r++) {
                    const Doubles other = broadcast(others[r * stride + i]);
                    GPUKM_UNROLL
                    for (size_t v = 0; v < kOwnVectors; v++)
                        sums[r][v] = added(sums[r][v], load(own + v * kLanes<double>), other);
                }
                own += kOwnRows;
            }
            GPUKM_UNROLL
            for (size_t i = 0; i < kOtherRows * kOwnVectors; i++)
                partial_sums_[part].sums[i / kOwnVectors][i % kOwnVectors] =
                    sums[i / kOwnVectors][i % kOwnVectors];
        }
        for (size_t half = kReferenceLanes / 2; half; count = std::min(count, half), half /= 2)
            for (size_t part = half; part < count; part++)
                for (size_t r = 0; r < kOtherRows; r++)
                    for (size_t v = 0; v < kOwnVectors; v++) {
                        Doubles& sum = partial_sums_[part - half].sums[r][v];
                        sum = joined<kTerm>(sum, partial_sums_[part].sums[r][v]);
                    }
        return partial_sums_[0];
    }

   private:
    static constexpr bool kProduct = kTerm == Term::kPlain;
    static constexpr size_t kStep = kProduct ? 1 : kReferenceLanes;

    size_t first(size_t part) const { return kProduct ? part * run_ : part; }
    size_t end(size_t part) const { return kProduct ? std::min(d_, first(part + 1)) : d_; }

    static GPUKM_INLINE Doubles added(Doubles sum, Doubles own, Doubles other) {
        return kProduct ? multiply_add(own, other, sum)
                        : joined<kTerm>(sum, term_of<kTerm>(own - other));
    }

    const size_t d_, run_;
    Buffer<double> own_;
    PairTile partial_sums_[kReferenceLanes];
};

}  // namespace gpukm::GPUKM_ISA
