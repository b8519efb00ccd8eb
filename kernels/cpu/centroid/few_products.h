// The fused kernel of few_columns.h, by the float32 products of common/screen_product.h. They take
// half the work of differences, and a quarter for float64 rows, but err by a share of the rows'
// lengths. So a row that lies far from the origin, for its distances, is left to the differences.
//
// A score is a lower bound on a distance. Its lowest bits are replaced by the centre's index, so
// three integer operations keep the best two scores together with the best one's label.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "centroid/bounds.h"
#include "centroid/centers.h"
#include "centroid/row_columns.h"
#include "common/base.h"
#include "common/screen_product.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class FewProducts {
   public:
    // With fewer columns, products save too little. Fewer rows do not repay the centres' layout.
    static bool pays(size_t rows, size_t d) { return d > 4 && rows >= 64; }

    FewProducts(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds)
        : columns_(rows, centers.centering.scale),
          bounds_(bounds),
          d_(rows.d),
          steps_((centers.k + kCenters - 1) / kCenters),
          index_mask_(std::bit_ceil(steps_ * kCenters) - 1),
          factors_(steps_ * (d_ + 1) * kCenters) {
        for (size_t i = 0; i < d_; i++)
            origin_[i] = centers.centering.template origin<Real>()[i] * centers.centering.scale;
        for (size_t center = 0; center < steps_ * kCenters; center++) {
            float narrow[kMostFewColumns + 1] = {};
            narrow[d_] = kHuge;
            if (center < centers.k)
                write_narrow(centers[centers.slot_of[center]], centers.centering, narrow);
            gave_up_ |= narrow[d_] == -kInfinity;
            float* const own = &factors_[center / kCenters * (d_ + 1) * kCenters];
            for (size_t i = 0; i <= d_; i++)
                own[i * kCenters + center % kCenters] = i < d_ ? -2 * narrow[i] : narrow[i];
        }
    }

    // Labels the rows whose nearest centre is certain. Moves the others to the front of `rows`, and
    // returns their number.
    size_t run(u32* rows, size_t count) {
        size_t unsure = 0, first = 0;
        while (first < count && !gave_up_) {
            const size_t present = std::min(kRows, count - first), next = first + present;
            columns_.template fill<0>(rows + first, present);
            center_rows();
            rank({rows + next, std::min(kRows, count - next)});
            for (size_t r = 0; r < present; r++) {
                const u32 row = rows[first + r];
                bounds_.labels[row] = labels_[r];
                bounds_.upper[row] = upper_[r];
                bounds_.lower[row] = lower_[r];
                rows[unsure] = row;
                unsure += !(lower_[r] > upper_[r]);
            }
            first = next;
            gave_up_ = 4 * unsure > first + kRows;  // each of those is ranked twice
        }
        for (; first < count; first++) rows[unsure++] = rows[first];
        return unsure;
    }

   private:
    static constexpr size_t kRows = kRowVectors * kLanes<float>, kCenters = 4;
    // The most that the error may be of the second distance. Looser bounds would skip fewer rows.
    static constexpr float kMostError = 1.0f / 64;

    GPUKM_INLINE void center_rows() {
        Floats norms[kRowVectors] = {};
        for (size_t i = 0; i < d_; i++) {
            GPUKM_UNROLL
            for (size_t v = 0; v < kRowVectors; v++) {
                Real part[kLanes<float>];
                GPUKM_UNROLL
                for (size_t r = 0; r < kLanes<float>; r += kLanes<Real>)
                    store(part + r, load(columns_[i] + v * kLanes<float> + r) - origin_[i]);
                const Floats x = centered_[i][v] = load_floats(part);
                norms[v] = multiply_add(x, x, norms[v]);
            }
        }
        // Twice a narrow row's share of the error, as these sums are rounded to float32.
        GPUKM_UNROLL
        for (size_t v = 0; v < kRowVectors; v++)
            norms_[v] = norms[v] * (1 - 2 * product_error(d_)) - kTiny;
    }

    GPUKM_INLINE void rank(std::span<const u32> upcoming) {
        const size_t d = d_, share = kRows / steps_ + 1;
        Ints best[kRowVectors], second[kRowVectors];
        for (size_t v = 0; v < kRowVectors; v++) best[v] = second[v] = (Ints)broadcast(kHuge);
        const float* factors = factors_.data();
        for (size_t step = 0; step < steps_; step++, factors += (d + 1) * kCenters) {
            columns_.prefetch_share(upcoming, step, share);
            Floats sums[kCenters][kRowVectors];
            GPUKM_UNROLL
            for (size_t j = 0; j < kCenters; j++) {
                GPUKM_UNROLL
                for (size_t v = 0; v < kRowVectors; v++)
                    sums[j][v] = norms_[v] + factors[d * kCenters + j];
            }
            for (size_t i = 0; i < d; i++) {
                GPUKM_UNROLL
                for (size_t j = 0; j < kCenters; j++) {
                    const Floats factor = broadcast(factors[i * kCenters + j]);
                    GPUKM_UNROLL
                    for (size_t v = 0; v < kRowVectors; v++)
                        sums[j][v] = multiply_add(centered_[i][v], factor, sums[j][v]);
                }
            }
            GPUKM_UNROLL
            for (size_t j = 0; j < kCenters; j++) {
                GPUKM_UNROLL
                for (size_t v = 0; v < kRowVectors; v++) {
                    const Ints score = ((Ints)sums[j][v] & ~index_mask_) | i32(step * kCenters + j);
                    const Ints other = score > best[v] ? score : best[v];
                    second[v] = other < second[v] ? other : second[v];
                    best[v] = score < best[v] ? score : best[v];
                }
            }
        }
        GPUKM_UNROLL
        for (size_t v = 0; v < kRowVectors; v++) write_bounds(v, best[v], second[v]);
    }

    // Negative scores compare in reverse as integers, but if two are, the row is unsure anyway.
    //
    // With squared lengths N and M, a distance D is at most its score plus e(4N + 2M), where e is
    // `product_error`. And M <= 2N + 2D.
    GPUKM_INLINE void write_bounds(size_t v, Ints best, Ints second) {
        const float share = product_error(d_);
        const Floats error = 9 * share * norms_[v] + 8 * kTiny;
        const Floats most =
            (maximum((Floats)(best | index_mask_), Floats{}) + error) * (1 + 5 * share);
        const Floats least = (Floats)(second & ~index_mask_);
        const auto holds = (norms_[v] < kLargestNorm) & (error <= kMostError * least);
        const size_t first = v * kLanes<float>;
        store(labels_ + first, best & index_mask_);
        store(upper_ + first, square_root(most) * (1 + kRoundingSlack));
        store(lower_ + first, square_root(holds ? least : Floats{}) * (1 - kRoundingSlack));
    }

    RowColumns<Real, kRows> columns_;
    const Bounds bounds_;
    const size_t d_, steps_;  // a step takes kCenters centres
    const i32 index_mask_;
    std::vector<float> factors_;  // [step, column, centre]: narrow rows, with the values times -2
    bool gave_up_ = false;
    Real origin_[kMostFewColumns];  // scaled
    Floats centered_[kMostFewColumns][kRowVectors], norms_[kRowVectors];
    alignas(kCacheLine) float upper_[kRows], lower_[kRows];
    alignas(kCacheLine) i32 labels_[kRows];
};

}  // namespace gpukm::GPUKM_ISA
