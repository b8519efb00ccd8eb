// The screen for CSR rows: the lane's norm, plus a term for each value that the row stores.
//
// The terms cancel, so the error is a share of the two norms. Dominant columns would make it
// useless, so they are left out of the norms, and get direct differences.
#pragma once

#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/reference.h"
#include "common/screen_direct.h"
#include "common/simd.h"
#include "common/sums.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// A panel, column by column: dense centres, or only the columns that some sparse queries store.
template <class Real, class Sum>
struct SparsePanel {
    const Real* columns;  // [place, lane], times the scale
    size_t size;          // the number of places
    size_t stride, width;
    const u32* places;  // [column], or null if each column is its own place
    const Sum* norms;   // [lane], in centred units, without the dominant columns
};

// `Sum` is the type in which it adds.
template <class Real, class Sum>
class SparseScreen {
   public:
    // For a tile's row: its reference distance is at least (estimate - error) * (1 - share).
    struct Error {
        Sum factor, row_norm, underflow, share;

        template <class V>
        GPUKM_INLINE V of(V lane_norms) const {
            return factor * (lane_norms + row_norm) + underflow;
        }
    };

    SparseScreen(const Rows& rows, const Centering& centering, Sum scale, bool manhattan)
        : rows_(rows),
          centering_(centering),
          scale_(scale),
          manhattan_(manhattan),
          dominant_values_(centering.dominant.size()) {}

    // Writes the lower bounds of the tile's row r, up to a whole vector.
    GPUKM_INLINE Error bound(const TilePlace& at, size_t r, const SparsePanel<Real, Sum>& panel,
                             Sum* lower) {
        if (r + kLookAhead < at.count) prefetch_row({rows_, at.rows[r + kLookAhead]});
        SparseRow<Real> x(rows_, at.rows[r]);
        if (panel.places || !dominant_values_.empty()) place_values(x, panel.places);
        return manhattan_ ? bound_row<true>(x, panel, lower) : bound_row<false>(x, panel, lower);
    }

   private:
    using Sums = Vector<Sum>;
    static constexpr size_t kLookAhead = 3, kStep = kLanes<Sum>;

    GPUKM_INLINE static void prefetch_row(const SparseRow<Real>& x) {
        constexpr size_t kValues = 64;  // after this many, the hardware prefetcher takes over
        prefetch(x.values, kValues * sizeof(Real));
        prefetch(x.indices, kValues * sizeof(i32));
    }

    GPUKM_INLINE static Sums load_sums(const Real* from, size_t left = kStep) {
        if constexpr (std::is_same_v<Sum, double>)
            return load_doubles_upto(from, left);
        else
            return load_upto(from, left);
    }

    // Takes the dominant columns out of x, and turns the other columns into the panel's places.
    GPUKM_INLINE void place_values(SparseRow<Real>& x, const u32* places) {
        if (values_.size() < x.size) values_.resize(x.size), places_.resize(x.size);
        std::fill(dominant_values_.begin(), dominant_values_.end(), 0);
        size_t count = 0;
        for (size_t i = 0; i < x.size; i++) {
            const size_t column = x.column(i);
            if (!dominant_values_.empty() && centering_.dominant_place[column] >= 0) {
                dominant_values_[centering_.dominant_place[column]] = x.values[i] * scale_;
            } else {
                values_[count] = x.values[i];
                places_[count++] = places ? places[column] : column;
            }
        }
        x.values = values_.data(), x.indices = places_.data(), x.stride = 1, x.size = count;
    }

    template <bool kManhattan>
    GPUKM_INLINE Error bound_row(const SparseRow<Real>& x, const SparsePanel<Real, Sum>& panel,
                                 Sum* lower) const {
        Sums norms{};
        for (size_t i = 0; i < x.size; i += kStep)
            norms = add_term<kManhattan>(norms, load_sums(x.values + i, x.size - i) * scale_);
        // The sparse reference distance cancels too. Its error is a share of the norms, and also,
        // as it never cancels to below kCancelled, a larger share of itself.
        const Sum reference = (5 * panel.size + 256) * kRoundoff<double>;
        const size_t dominant = dominant_values_.size();
        const Error error{
            Sum(4 * (x.size + 8) * kRoundoff<Sum>) + reference, sum_lanes(norms),
            // The products underflow before they are scaled.
            std::max<Sum>(2 * scale_ * x.size, 1) * std::numeric_limits<Sum>::min(),
            dominant ? Sum(reference * 16 / kCancelled + 2 * (dominant + 16) * kRoundoff<Sum>) : 0};

        size_t lane = 0;
        for (; lane + 3 * kStep < panel.width; lane += 4 * kStep)
            add_up<kManhattan, 4>(x, panel, error, lane, lower);
        const size_t left = lane < panel.width ? (panel.width - lane + kStep - 1) / kStep : 0;
        if (left == 3) add_up<kManhattan, 3>(x, panel, error, lane, lower);
        if (left == 2) add_up<kManhattan, 2>(x, panel, error, lane, lower);
        if (left == 1) add_up<kManhattan, 1>(x, panel, error, lane, lower);
        for (lane = 0; dominant && lane < panel.width; lane += kStep)
            store(lower + lane, (load(lower + lane) + dominant_sums<kManhattan>(panel, lane)) *
                                    std::max<Sum>(1 - error.share, 0));
        return error;
    }

    template <bool kManhattan, size_t kVectors>
    GPUKM_INLINE void add_up(const SparseRow<Real>& x, const SparsePanel<Real, Sum>& panel,
                             const Error& error, size_t lane, Sum* lower) const {
        const Real* columns = panel.columns + lane;
        const Sum factor = kManhattan ? scale_ : 1;
        const size_t step = panel.stride;
        Sums even[kVectors] = {}, odd[kVectors] = {};  // two chains hide the latency
        size_t i = 0;
        for (; i + 2 <= x.size; i += 2) {
            add_value<kManhattan>(even, x.values[i] * factor, columns + x.column(i) * step);
            add_value<kManhattan>(odd, x.values[i + 1] * factor, columns + x.column(i + 1) * step);
        }
        if (i < x.size)
            add_value<kManhattan>(even, x.values[i] * factor, columns + x.column(i) * step);
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++, lane += kStep) {
            const Sums norms = load(panel.norms + lane), sum = even[v] + odd[v];
            store(lower + lane,
                  (kManhattan ? norms + sum : norms + error.row_norm - 2 * scale_ * sum) -
                      error.of(norms));
        }
    }

    template <bool kManhattan, size_t kVectors>
    GPUKM_INLINE static void add_value(Sums (&sums)[kVectors], Sum value, const Real* column) {
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++) {
            const Sums c = load_sums(column + v * kStep);
            sums[v] = kManhattan ? sums[v] + (absolute(value - c) - absolute(c))
                                 : multiply_add(broadcast(value), c, sums[v]);
        }
    }

    template <bool kManhattan>
    GPUKM_INLINE Sums dominant_sums(const SparsePanel<Real, Sum>& panel, size_t lane) const {
        Sums sums{};
        for (size_t i = 0; i < dominant_values_.size(); i++) {
            const size_t column = centering_.dominant[i];
            const size_t place = panel.places ? panel.places[column] : column;
            sums = add_term<kManhattan>(
                sums, dominant_values_[i] - load_sums(panel.columns + place * panel.stride + lane));
        }
        return sums;
    }

    const Rows rows_;
    const Centering& centering_;
    const Sum scale_;
    const bool manhattan_;
    std::vector<Sum> dominant_values_;  // the row's, scaled
    std::vector<Real> values_;
    std::vector<i32> places_;
};

}  // namespace gpukm::GPUKM_ISA
