// Moving rows between clusters' integer sums. gpukm/backends/numpy/sums.py is the twin.
#pragma once

#include <algorithm>
#include <bit>

#include "common/base.h"
#include "common/rows.h"
#include "common/select.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

// protocol.Sums. Unsigned, so that a sum may wrap on its way to a total that fits.
struct Sums {
    u64* limbs;  // [limb, cluster, column or weight]
    size_t count, k, d;
    double value_scale, weight_scale;

    size_t plane() const { return k * (d + 1); }
    u64* of(size_t cluster) const { return limbs + cluster * (d + 1); }
};

// Adding it to a value below 2^51 leaves the nearest integer in the low bits.
constexpr double kRounder = 0x1.8p52;
constexpr u64 kRounderBits = std::bit_cast<u64>(kRounder);

// Adds the digits of a value, or of a vector of them, at `to`, and takes them away at `from`.
template <class Digits, bool kLeaves, class Values>
GPUKM_INLINE void move_digits(Values values, size_t limbs, size_t plane, u64* to, u64* from) {
    for (size_t at = 0; at < limbs * plane; at += plane) {
        const Values shifted = values + kRounder;
        Digits digits, sum;
        __builtin_memcpy(&digits, &shifted, sizeof digits);
        digits -= kRounderBits;
        __builtin_memcpy(&sum, to + at, sizeof sum);
        sum += digits;
        __builtin_memcpy(to + at, &sum, sizeof sum);
        if (kLeaves) {
            __builtin_memcpy(&sum, from + at, sizeof sum);
            sum -= digits;
            __builtin_memcpy(from + at, &sum, sizeof sum);
        }
        values = (values - (shifted - kRounder)) * 0x1p32;
    }
}

// A row whose label changed. A cluster that another thread updates is given as kNoCluster.
struct Move {
    u32 row, from, to;
};
constexpr u32 kNoCluster = UINT32_MAX;  // the label -1

template <class Real>
class RowMover {
   public:
    RowMover(const Rows& rows, const double* weights, const Sums& sums)
        : rows_(rows), reader_(rows), weights_(weights), sums_(sums) {}

    void run(const Move* moves, size_t count) {
        switch (sums_.count) {
            case 1:
                return run<1>(moves, count);
            case 2:
                return run<2>(moves, count);
            case 3:
                return run<3>(moves, count);
            default:
                return run<0>(moves, count);
        }
    }

   private:
    // kLimbs is the number of limbs, or 0 for any number.
    template <size_t kLimbs>
    void run(const Move* moves, size_t count) {
        const size_t look_ahead = reader_.look_ahead();
        for (size_t i = 0; i < count; i++) {
            if (i + look_ahead < count) reader_.prefetch_row(moves[i + look_ahead].row);
            const auto [row, from, to] = moves[i];
            const double weight = weights_ ? weights_[row] : 1;
            if (from != kNoCluster && to != kNoCluster) {
                move<kLimbs, true>(row, weight, sums_.of(to), sums_.of(from));
            } else {  // rounding is symmetric, so to subtract a row, add it with negated weight
                u64* sums = sums_.of(std::min(from, to));
                move<kLimbs, false>(row, to == kNoCluster ? -weight : weight, sums, sums);
            }
        }
    }

    template <size_t kLimbs, bool kLeaves>
    GPUKM_INLINE void move(size_t row, double weight, u64* to, u64* from) {
        const size_t d = rows_.d, limbs = kLimbs ? kLimbs : sums_.count, plane = sums_.plane();
        const double scale = sums_.value_scale;
        move_digits<u64, kLeaves>(weight * sums_.weight_scale, limbs, plane, to + d, from + d);
        if (rows_.sparse()) {
            const SparseRow<Real> x(rows_, row);
            for (size_t place = 0; place < x.size; place++) {
                const size_t i = x.column(place);
                move_digits<u64, kLeaves>(x.values[place] * weight * scale, limbs, plane, to + i,
                                          from + i);
            }
            return;
        }
        const Real* x = reader_[row];
        size_t i = 0;
        for (; i + kLanes<double> <= d; i += kLanes<double>)
            move_digits<Vector<u64>, kLeaves>(load_doubles(x + i) * weight * scale, limbs, plane,
                                              to + i, from + i);
        for (; i + 2 <= d; i += 2) {
            const Short<double> values{x[i], x[i + 1]};
            move_digits<Short<u64>, kLeaves>(values * weight * scale, limbs, plane, to + i,
                                             from + i);
        }
        if (i < d) move_digits<u64, kLeaves>(x[i] * weight * scale, limbs, plane, to + i, from + i);
    }

    const Rows rows_;
    RowReader<Real> reader_;
    const double* weights_;
    const Sums sums_;
};

// Moves each row whose label differs from its `old` one; -1 or a null `old` means none. It writes
// only the sums of `clusters`, so that other threads can update the rest.
template <class Real>
void move_rows(const Rows& rows, Span span, const double* weights, const i32* old,
               const i32* labels, Span clusters, const Sums& sums) {
    constexpr size_t kChunk = 1024;
    RowMover<Real> mover(rows, weights, sums);
    const u32 lowest = clusters.first, owned = clusters.end - clusters.first;
    const auto move_of = [=](size_t row) {
        const u32 from = old ? old[row] : kNoCluster, to = labels[row];
        return Move{u32(row), from - lowest < owned ? from : kNoCluster,
                    to - lowest < owned ? to : kNoCluster};
    };
    for (size_t first = span.first; first < span.end; first += kChunk) {
        u32 movers[kChunk];
        Move moves[kChunk];
        const size_t count =
            list_where({first, std::min(span.end, first + kChunk)}, movers,
                       [=](size_t row) { return move_of(row).from != move_of(row).to; });
        std::transform(movers, movers + count, moves, move_of);
        mover.run(moves, count);
    }
}

}  // namespace gpukm::GPUKM_ISA
