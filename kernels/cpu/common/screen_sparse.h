// The screen for CSR rows: the centre's norm, plus a term for each stored value.
//
// The terms cancel, so the error is a share of the row's and the centre's norms.
#pragma once

#include <algorithm>
#include <limits>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/screen_direct.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class SparseScreen {
   public:
    static constexpr bool kCoarse = false;

    SparseScreen(const Centers<Real>& centers, const Rows& rows)
        : centers_(centers),
          columns_(centers.columns()),
          rows_(rows),
          reference_error_((5 * centers.d + 256) * kRoundoff<double>),
          underflow_(std::max<double>(
              2.0 * centers.d * centers.centering.scale * std::numeric_limits<Real>::denorm_min(),
              kTiny)) {}

    GPUKM_INLINE void bound(const u32* rows, size_t count, size_t center_tile, Tile& tile) {
        for (size_t r = 0; r < std::min(count, kTileRows); r++) {
            if (r + kLookAhead < count) prefetch_row(SparseRow<Real>(rows_, rows[r + kLookAhead]));
            const SparseRow<Real> x(rows_, rows[r]);
            centers_.manhattan ? bound_row<true>(x, r, center_tile)
                               : bound_row<false>(x, r, center_tile);
            for (size_t lane = 0; lane < centers_.width(center_tile); lane += kLanes<float>) {
                const Floats lower = load_floats(&lower_[lane]);
                store(&tile.lower[r][lane],
                      maximum(absolute(lower) < kHuge ? lower * (1 - kRoundingSlack) - kTiny
                                                      : broadcast(-kInfinity),
                              load(&centers_.padding[center_tile * kTileLanes + lane])));
            }
        }
    }

    // The interval is twice as wide as the error needs. So if the triangle inequality later skips
    // the row, that also holds for the reference distance, which has cancellation of its own.
    GPUKM_INLINE float upper(size_t r, size_t slot, float lower) const {
        if (lower == -kInfinity) return kInfinity;
        const float error = error_of(r, centers_.slot_norms[slot]);
        return (lower + 4 * error + 3 * kTiny) * (1 + 2 * kRoundingSlack);
    }

   private:
    static constexpr size_t kLookAhead = 3;

    GPUKM_INLINE static void prefetch_row(const SparseRow<Real>& x) {
        constexpr size_t kValues = 64;  // after this many, the hardware prefetcher takes over
        prefetch(x.values, kValues * sizeof(Real));
        prefetch(x.indices, kValues * sizeof(i32));
    }

    template <class V>
    GPUKM_INLINE V error_of(size_t r, V center_norms) const {
        return errors_[r] * (center_norms + norms_[r]) + underflow_;
    }

    template <bool kManhattan>
    GPUKM_INLINE void bound_row(const SparseRow<Real>& x, size_t r, size_t center_tile) {
        Vector<Real> norms{};
        for (size_t place = 0; place < x.size; place += kLanes<Real>)
            norms = add_term<kManhattan>(
                norms, load_upto(x.values + place, x.size - place) * centers_.centering.scale);
        norms_[r] = sum_lanes(norms);
        errors_[r] = 4 * (x.size + 8) * kRoundoff<Real> + reference_error_;

        const size_t lanes = centers_.lanes(center_tile);
        size_t lane = 0;
        for (; lane + 4 * kLanes<Real> <= lanes; lane += 4 * kLanes<Real>)
            add_up<kManhattan, 4>(x, r, center_tile, lane);
        const size_t left = (lanes - lane) / kLanes<Real>;
        if (left == 3) add_up<kManhattan, 3>(x, r, center_tile, lane);
        if (left == 2) add_up<kManhattan, 2>(x, r, center_tile, lane);
        if (left == 1) add_up<kManhattan, 1>(x, r, center_tile, lane);
    }

    template <bool kManhattan, size_t kVectors>
    GPUKM_INLINE void add_up(const SparseRow<Real>& x, size_t r, size_t center_tile, size_t lane) {
        const Real* columns = columns_ + center_tile * kTileLanes * centers_.d + lane;
        const Real scale = centers_.centering.scale, factor = kManhattan ? scale : 1;
        const size_t step = centers_.stride(center_tile);
        Vector<Real> even[kVectors] = {}, odd[kVectors] = {};  // two chains hide the latency
        size_t place = 0;
        for (; place + 2 <= x.size; place += 2) {
            add_value<kManhattan>(even, x.values[place] * factor, columns + x.column(place) * step);
            add_value<kManhattan>(odd, x.values[place + 1] * factor,
                                  columns + x.column(place + 1) * step);
        }
        if (place < x.size)
            add_value<kManhattan>(even, x.values[place] * factor, columns + x.column(place) * step);
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++, lane += kLanes<Real>) {
            const Vector<Real> center_norms =
                load(&centers_.slot_norms[center_tile * kTileLanes + lane]);
            const Vector<Real> sum = even[v] + odd[v];
            store(&lower_[lane],
                  (kManhattan ? center_norms + sum : center_norms + norms_[r] - 2 * scale * sum) -
                      error_of(r, center_norms));
        }
    }

    template <bool kManhattan, size_t kVectors>
    GPUKM_INLINE static void add_value(Vector<Real> (&sums)[kVectors], Real value,
                                       const Real* column) {
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++) {
            const Vector<Real> c = load(column + v * kLanes<Real>);
            sums[v] = kManhattan ? sums[v] + (absolute(value - c) - absolute(c))
                                 : multiply_add(broadcast(value), c, sums[v]);
        }
    }

    const Centers<Real>& centers_;
    const Real* columns_;
    const Rows rows_;
    const Real reference_error_;
    const Real underflow_;  // of a row's products, which are scaled only once they are added
    Real norms_[kTileRows], errors_[kTileRows];
    alignas(kCacheLine) Real lower_[kTileLanes] = {};
};

}  // namespace gpukm::GPUKM_ISA
