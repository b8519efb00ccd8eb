// A few narrow rows, scaled and transposed, so that each lane of a vector holds one row.
#pragma once

#include <algorithm>
#include <span>

#include "common/base.h"
#include "common/rows.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kMostFewColumns = 32;
constexpr size_t kRowVectors = kVectorRegisters / 8;  // that are ranked together

template <class Real, size_t kRows>
class RowColumns {
   public:
    RowColumns(const Rows& rows, Real scale)
        : rows_(rows),
          values_(rows.type >= Rows::kFloat32 ? rows.values<Real>() : nullptr),
          reader_(rows),
          scale_(scale) {}

    const Real* operator[](size_t column) const { return columns_[column]; }

    // kColumns is d, or 0 for any d.
    template <size_t kColumns>
    GPUKM_INLINE void fill(const u32* rows, size_t present) {
        constexpr size_t kSide = 16 / sizeof(Real);
        const size_t d = kColumns ? kColumns : rows_.d;
        const Real scale = scale_;
        size_t r = 0;
        for (; values_ && d >= kSide && r + kSide <= present; r += kSide) {
            const Real* x[kSide];
            GPUKM_UNROLL
            for (size_t j = 0; j < kSide; j++) x[j] = values_ + rows[r + j] * d;
            for (size_t next = 0; next < d; next += kSide) {
                const size_t i = std::min(next, d - kSide);  // the last square may overlap
                Short<Real> square[kSide];
                GPUKM_UNROLL
                for (size_t j = 0; j < kSide; j++) __builtin_memcpy(&square[j], x[j] + i, 16);
                transpose_square(square);
                GPUKM_UNROLL
                for (size_t j = 0; j < kSide; j++) {
                    const Short<Real> scaled = square[j] * scale;
                    __builtin_memcpy(&columns_[i + j][r], &scaled, 16);
                }
            }
        }
        for (; r < present; r++) {
            if (rows_.type == Rows::kUint8) {
                for (size_t i = 0; i < d; i++)
                    columns_[i][r] = rows_.values<u8>()[rows[r] * d + i] * scale;
            } else {
                const Real* x = values_ ? values_ + rows[r] * d : reader_[rows[r]];
                for (size_t i = 0; i < d; i++) columns_[i][r] = x[i] * scale;
            }
        }
    }

    // Prefetches the `upcoming` rows a `share` in each step of a loop, so that memory and
    // arithmetic overlap.
    GPUKM_INLINE void prefetch_share(std::span<const u32> upcoming, size_t step,
                                     size_t share) const {
        for (size_t r = step * share; r < std::min(upcoming.size(), (step + 1) * share); r++)
            reader_.prefetch_row(upcoming[r]);
    }

   private:
    const Rows rows_;
    const Real* values_;  // null if the rows need widening
    RowReader<Real> reader_;
    const Real scale_;
    alignas(kCacheLine) Real columns_[kMostFewColumns][kRows] = {};
};

}  // namespace gpukm::GPUKM_ISA
