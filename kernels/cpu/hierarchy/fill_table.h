// Fills a table of pairs with its initial totals: the distances between all the rows.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "common/base.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/simd.h"
#include "hierarchy/pair_table.h"
#include "hierarchy/pair_tiles.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kMostUnroundedColumns = 32;  // protocol.hierarchy has these two
constexpr int kDroppedBits = 13;

GPUKM_INLINE double to_fewer_bits(double value) {
    constexpr u64 kUnit = u64{1} << kDroppedBits;
    return std::bit_cast<double>((std::bit_cast<u64>(value) + kUnit / 2) & -kUnit);
}

// Wide rows' squared distances are rounded to 40 bits. A dot product, which takes a third of the
// operations, is usually accurate enough to give those. Otherwise the reference distance is used.
template <class Real, Term kTerm>
class TableFiller {
   public:
    // Products are taken about the `origin`, which has zeros up to a whole vector.
    TableFiller(const PairTable& table, const Rows& rows, Measure measure, const double* origin)
        : table_(table),
          d_(rows.d),
          stride_(round_up(d_, kLanes<double>)),
          measure_(measure),
          origin_(origin),
          reader_(rows),
          second_reader_(rows),
          others_(kOtherRows * stride_) {}

    // The totals of the span's rows with every later row.
    void fill(Span span) {
        const size_t count = span.end - span.first;
        PairTiles<kTerm> tiles(d_, count);
        std::vector<double> norms(count);
        for (size_t i = 0; i < count; i++) {
            norms[i] = read(span.first + i, 0);
            tiles.put_own(i, others_.data());
        }
        for (size_t left = span.first + 1; left < table_.m; left += kOtherRows) {
            const size_t right = std::min(left + kOtherRows, table_.m);
            const size_t bottom = std::min(span.end, right - 1);
            double other_norms[kOtherRows];
            for (size_t high = left; high < right; high++)
                other_norms[high - left] = read(high, high - left);
            for (size_t top = span.first; top < bottom; top += kOwnRows) {
                const PairTile& tile =
                    tiles.sums((top - span.first) / kOwnRows, others_.data(), stride_);
                for (size_t low = top; low < std::min(top + kOwnRows, bottom); low++) {
                    const size_t start = table_.start(low);
                    for (size_t high = std::max(left, low + 1); high < right; high++) {
                        double sum = tile.at(low - top, high - left);
                        if constexpr (kProduct)
                            sum = settled(sum, norms[low - span.first] + other_norms[high - left],
                                          low, high);
                        table_.totals[start + high] =
                            finished(sum, measure_) * table_.pairs(low, high);
                    }
                }
            }
        }
    }

   private:
    static constexpr bool kProduct = kTerm == Term::kPlain;

    // Reads a row into `others_`. For dot products, centres it and returns its squared length.
    double read(size_t row, size_t place) {
        const Real* x = reader_[row];
        double* to = &others_[place * stride_];
        for (size_t i = 0; i < d_; i += kLanes<double>) {
            const Doubles values = load_doubles_upto(x + i, d_ - i);
            store(to + i, kProduct ? values - load(origin_ + i) : values);
        }
        return kProduct ? reference_norm(to, d_, false) : 0;
    }

    // Each term of a sum is rounded at most `depth` times. With u the unit roundoff, the norms and
    // the product err by 2 * depth * u * norms, and the reference distance by (depth + 2) * u of
    // itself. The centring adds 4u * norms, and the operations here 5u * norms. One more u in each
    // bound covers the second-order errors.
    GPUKM_INLINE double settled(double product, double norms, size_t low, size_t high) {
        const double depth = d_ / kReferenceLanes + 7, estimate = norms - 2 * product;
        const double error =
            ((2 * depth + 10) * norms + (depth + 3) * std::fabs(estimate)) * 0x1p-53 + 1e-300;
        const double upper = to_fewer_bits(estimate + error);
        return to_fewer_bits(estimate - error) == upper ? upper : rechecked(low, high);
    }

    double rechecked(size_t low, size_t high) {
        return to_fewer_bits(reference_distance(reader_[low], second_reader_[high], d_, false));
    }

    const PairTable& table_;
    const size_t d_, stride_;
    const Measure measure_;
    const double* const origin_;
    RowReader<Real> reader_, second_reader_;
    Buffer<double> others_;
};

template <class Real>
void fill_table(const PairTable& table, const Rows& rows, Span span, Measure measure,
                const double* origin) {
    Buffer<double> padded(round_up(rows.d, kLanes<double>));
    std::copy_n(origin, rows.d, padded.data());
    if (measure == kManhattan)
        TableFiller<Real, Term::kAbsolute>(table, rows, measure, nullptr).fill(span);
    else if (measure == kChebyshev)
        TableFiller<Real, Term::kLargest>(table, rows, measure, nullptr).fill(span);
    else if (rows.d <= kMostUnroundedColumns)
        TableFiller<Real, Term::kSquare>(table, rows, measure, nullptr).fill(span);
    else
        TableFiller<Real, Term::kPlain>(table, rows, measure, padded.data()).fill(span);
}

}  // namespace gpukm::GPUKM_ISA
