// The fused kernel for few columns and few centres, where finding the least distance costs more
// than computing the distances.
//
// Each lane holds one row, and every centre is broadcast in turn, so the best two are kept with
// no work across lanes. A row whose best two are within the rounding error is left to
// nearest_center.h.
#pragma once

#include <algorithm>
#include <span>

#include "centroid/bounds.h"
#include "centroid/centers.h"
#include "centroid/row_columns.h"
#include "common/base.h"
#include "common/screen_direct.h"
#include "common/simd.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class FewColumns {
   public:
    FewColumns(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds)
        : columns_(rows, centers.centering.scale),
          centers_(centers),
          bounds_(bounds),
          direct_bounds_(rows.d) {}

    // Labels the rows whose nearest centre is certain. Moves the others to the front of `rows`, and
    // returns their number.
    size_t run(u32* rows, size_t count) {
        switch (centers_.d) {
            case 1:
                return run<1>(rows, count);
            case 2:
                return run<2>(rows, count);
            case 3:
                return run<3>(rows, count);
            case 4:
                return run<4>(rows, count);
            default:
                return run<0>(rows, count);
        }
    }

   private:
    static constexpr size_t kVectors = kRowVectors;
    static constexpr size_t kRows = kVectors * kLanes<Real>;

    // kColumns is d, or 0 for any d.
    template <size_t kColumns>
    size_t run(u32* rows, size_t count) {
        size_t unsure = 0;
        for (size_t first = 0; first < count; first += kRows) {
            const size_t present = std::min(kRows, count - first);
            columns_.template fill<kColumns>(rows + first, present);
            rank<kColumns>({rows + first + present, std::min(kRows, count - first - present)});

            alignas(kCacheLine) float upper[kRows], lower[kRows];
            for (size_t r = 0; r < kRows; r += kLanes<float>) {
                const Floats best =
                    direct_bounds_.upper(direct_bounds_.lower(load_floats(best_ + r)));
                // A sum that overflowed is at least this large.
                const Floats second =
                    direct_bounds_.lower(minimum(broadcast(kHuge / 2), load_floats(second_ + r)));
                store(upper + r, square_root(best) * (1 + kRoundingSlack));
                store(lower + r, square_root(maximum(second, Floats{})) * (1 - kRoundingSlack));
            }
            for (size_t r = 0; r < present; r++) {
                const u32 row = rows[first + r];
                bounds_.labels[row] = labels_[r];
                bounds_.upper[row] = upper[r];
                bounds_.lower[row] = lower[r];
                if (!(lower[r] > upper[r])) [[unlikely]]
                    rows[unsure++] = row;
            }
        }
        return unsure;
    }

    template <size_t kColumns>
    GPUKM_INLINE void rank(std::span<const u32> upcoming) {
        using Reals = Vector<Real>;
        const size_t d = kColumns ? kColumns : centers_.d, k = centers_.k;
        Reals best[kVectors], second[kVectors], labels[kVectors] = {}, label{};
        for (size_t v = 0; v < kVectors; v++) best[v] = second[v] = broadcast<Real>(kInfinity);
        const Real* c = centers_.scaled.data();
        const size_t share = kRows / k + 1;
        for (size_t center = 0; center < k; center++, c += d, label += 1) {
            columns_.prefetch_share(upcoming, center, share);
            Reals sums[kVectors] = {};
            for (size_t i = 0; i < d; i++) {
                GPUKM_UNROLL
                for (size_t v = 0; v < kVectors; v++)
                    sums[v] = add_term<false>(sums[v], load(&columns_[i][v * kLanes<Real>]) - c[i]);
            }
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++) {
                labels[v] = sums[v] < best[v] ? label : labels[v];
                second[v] = minimum(maximum(sums[v], best[v]), second[v]);
                best[v] = minimum(sums[v], best[v]);
            }
        }
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++) {
            store(best_ + v * kLanes<Real>, best[v]);
            store(second_ + v * kLanes<Real>, second[v]);
            store(labels_ + v * kLanes<Real>, labels[v]);
        }
    }

    RowColumns<Real, kRows> columns_;
    const Centers<Real>& centers_;
    const Bounds bounds_;
    const DirectBounds<Real> direct_bounds_;
    alignas(kCacheLine) Real best_[kRows], second_[kRows], labels_[kRows];
};

}  // namespace gpukm::GPUKM_ISA
