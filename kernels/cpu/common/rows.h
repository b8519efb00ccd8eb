// Reading rows as `Real`, the centres' type: double for float64 rows, and float for the others.
#pragma once

#include <algorithm>
#include <type_traits>

#include "common/base.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

GPUKM_INLINE void widen(const Half* from, size_t count, float* to) {
    size_t i = 0;
    for (; i + kLanes<float> <= count; i += kLanes<float>) store(to + i, load_floats(from + i));
    if (i == count) return;
    Half rest[kLanes<float>] = {};
    std::copy(from + i, from + count, rest);
    store(to + i, load_floats(rest));
}

template <class Real>
class RowReader {
   public:
    explicit RowReader(const Rows& rows)
        : rows_(rows),
          row_bytes_(rows.row_bytes()),
          widened_(rows.type < Rows::kFloat32 ? rows.d + kLanes<float> : 0) {}

    // A dense row, valid until the next call.
    GPUKM_INLINE const Real* operator[](size_t row) {
        const size_t d = rows_.d;
        if constexpr (std::is_same_v<Real, float>) {
            if (rows_.type < Rows::kFloat32) return widened(row * d, d);
        }
        return rows_.values<Real>() + row * d;
    }

    // For rows that are read out of order, which the hardware cannot foresee.
    GPUKM_INLINE void prefetch_row(size_t row) const {
        if (rows_.sparse()) return;
        const char* first = rows_.values<char>() + row * row_bytes_;
        __builtin_prefetch(first);
        __builtin_prefetch(first + row_bytes_ - 1);
        if (row_bytes_ > kCacheLine)
            prefetch(first + kCacheLine, std::min<size_t>(row_bytes_, 4096) - kCacheLine);
    }

    // How many rows to `prefetch_row` ahead of the one in use.
    size_t look_ahead() const { return std::clamp<size_t>(2048 / row_bytes_, 1, 12); }

   private:
    const float* widened(size_t first, size_t count) {
        float* __restrict to = widened_.data();
        if (rows_.type == Rows::kFloat16) {
            widen(rows_.values<Half>() + first, count, to);
        } else {
            const u8* from = rows_.values<u8>() + first;
            for (size_t i = 0; i < count; i++) to[i] = from[i];
        }
        return to;
    }

    const Rows rows_;
    const size_t row_bytes_;
    Buffer<float> widened_;
};

}  // namespace gpukm::GPUKM_ISA
