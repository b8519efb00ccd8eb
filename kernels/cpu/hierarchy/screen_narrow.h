// A screen by float32 products, for rows so narrow that the 8-bit screen's epilogue would take
// longer than its product. Each *run* of consecutive rows has a bounding box.
//
// With centred rows of squared lengths N and M, and u = 2⁻²⁴: rounding the rows moves their squared
// distance by at most 16u(N + M), and each of a product's d + 1 additions errs by at most 2u(N +
// M).
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

class NarrowRows {
   public:
    static constexpr size_t kMostColumns = 24, kRunRows = 32;

    // Starts empty. The spare rows of the last tile stay zero.
    NarrowRows(size_t n, size_t d)
        : d_(d),
          values_(round_up(n, kTileRows) * (d + 1)),
          boxes_((n + kRunRows - 1) / kRunRows * 2 * (d + 1)) {
        for (size_t i = 0; i < boxes_.size(); i++) boxes_[i] = i % 2 ? -kInfinity : kInfinity;
    }

    // The row's d centred values, and then its squared length minus its part of the error bound.
    const float* operator[](size_t row) const { return &values_[row * (d_ + 1)]; }

    // A run's bounding box: the minimum and the maximum of each of those values.
    const float* box(size_t run) const { return &boxes_[run * 2 * (d_ + 1)]; }

    // A row may be put again; its box only grows.
    template <class Real>
    void put(size_t row, const Real* x, const Centering<Real>& centering) {
        float *to = &values_[row * (d_ + 1)], *box = &boxes_[row / kRunRows * 2 * (d_ + 1)];
        double norm = 0;
        for (size_t i = 0; i < d_; i++) {
            to[i] = (x[i] - centering.origin[i]) * centering.scale;
            norm += double{to[i]} * to[i];
        }
        const bool is_ranked = norm < kLargestNorm;
        to[d_] = is_ranked ? norm * (1 - (2 * d_ + 32) * 0x1p-24) - kTiny : -kInfinity;
        if (!is_ranked) std::fill_n(to, d_, 0);
        for (size_t i = 0; i <= d_; i++) {
            box[2 * i] = std::min(box[2 * i], to[i]);
            box[2 * i + 1] = std::max(box[2 * i + 1], to[i]);
        }
    }

   private:
    size_t d_;
    std::vector<float> values_, boxes_;
};

// Lower bounds in centred units, from up to 32 query rows, one in each lane, to the other rows.
class NarrowScreen {
   public:
    NarrowScreen(const NarrowRows& rows, size_t d, std::span<const u32> queries)
        : rows_(rows), d_(d) {
        for (size_t lane = 0; lane < queries.size(); lane++) {
            const float* x = rows[queries[lane]];
            for (size_t i = 0; i <= d; i++)
                columns_[i][lane] = x[i], factors_[i][lane] = i < d ? -2 * x[i] : x[i];
        }
    }

    // Bounds the distances to the kTileRows rows from `first` on.
    GPUKM_INLINE void bound(size_t first, Tile& tile) const {
        for (size_t top = 0; top < kTileRows; top += kRows)
            for (size_t lane = 0; lane < kTileLanes; lane += 2 * kLanes<float>)
                in_registers(rows_[first + top], lane, &tile.lower[top][lane]);
    }

    // Bounds the distances from a vector of queries to a whole run, by its box.
    GPUKM_INLINE Floats bound_run(size_t run, size_t lane) const {
        const float* box = rows_.box(run);
        Floats sum{};
        for (size_t i = 0; i < d_; i++) {
            const Floats x = load(&columns_[i][lane]);
            const Floats step =
                x - minimum(maximum(x, broadcast(box[2 * i])), broadcast(box[2 * i + 1]));
            sum = multiply_add(step, step, sum);
        }
        // A row that is too large to rank has a length of minus infinity, and so has no bound.
        const Floats norms =
            absolute(load(&columns_[d_][lane])) + std::max(-box[2 * d_], box[2 * d_ + 1]);
        return sum * (1 - 0x1p-18f) - (norms * 0x1p-19f + kTiny);
    }

   private:
    static constexpr size_t kRows = kVectorRegisters / 4;

    GPUKM_INLINE void in_registers(const float* x, size_t lane, float* lower) const {
        const size_t d = d_;
        Floats sums[kRows][2];
        GPUKM_UNROLL
        for (size_t i = 0; i < 2 * kRows; i++)
            sums[i / 2][i % 2] =
                load(&factors_[d][lane + i % 2 * kLanes<float>]) + x[i / 2 * (d + 1) + d];
        for (size_t column = 0; column < d; column++) {
            const float* factors = &factors_[column][lane];
            const Floats own[2] = {load(factors), load(factors + kLanes<float>)};
            GPUKM_UNROLL
            for (size_t r = 0; r < kRows; r++) {
                const Floats value = broadcast(x[r * (d + 1) + column]);
                for (const size_t v : {0, 1}) sums[r][v] = multiply_add(value, own[v], sums[r][v]);
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < 2 * kRows; i++)
            store(lower + i / 2 * kTileLanes + i % 2 * kLanes<float>, sums[i / 2][i % 2]);
    }

    const NarrowRows& rows_;
    const size_t d_;
    // [column, and then the length][lane]. A factor is -2 times a value.
    alignas(kCacheLine) float columns_[NarrowRows::kMostColumns + 1][kTileLanes] = {};
    alignas(kCacheLine) float factors_[NarrowRows::kMostColumns + 1][kTileLanes] = {};
};

}  // namespace gpukm::GPUKM_ISA
