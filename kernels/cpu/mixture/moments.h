// The components' integer moments, in the format of backends/mixture/moments.py.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/simd.h"
#include "common/sums.h"
#include "mixture/components.h"
#include "mixture/elementary.h"
#include "mixture/expectation.h"

namespace gpukm::GPUKM_ISA {

constexpr double kOne = 0x1p32;
constexpr size_t kMostLimbs = 96;

struct Moments {
    Shape shape;
    size_t k, d;
    const double* centers;
    double scale, weight_scale;
    size_t limbs, limb_bits;
    u64 *firsts, *seconds;

    size_t entries() const { return shape == kDiagonal ? d : d * (d + 1) / 2; }
    size_t owners() const { return shape == kTied ? 1 : k; }
};

// Sorts the responsibilities by component, and adds runs of one component's rows in registers.
class MomentAdder {
   public:
    MomentAdder(const Rows& rows, const double* weights, const Moments& moments)
        : moments_(moments),
          weights_(weights),
          repeated_(weights && moments.weight_scale == 0),
          width_(round_up(moments.d + 1, kLanes<double>)),
          // Diagonal covariances have few sums, so it matters more that the rows stay in the cache.
          most_rows_(moments.shape == kDiagonal ? std::clamp<size_t>(2048 / width_, 4, kRun)
                                                : kRun),
          differences_(rows),
          values_(most_rows_ * width_) {
        for (size_t limb = 0; limb < moments.limbs; limb++)
            rounders_[limb] = std::ldexp(kRounder, int(limb * moments.limb_bits));
    }

    void add(const std::vector<Share>& shares) {
        ends_.assign(moments_.k + 1, 0);
        for (const Share& each : shares) ends_[each.component + 1]++;
        std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
        sorted_.resize(shares.size());
        for (const Share& each : shares) sorted_[ends_[each.component]++] = each;
        for (size_t at = 0; at < sorted_.size(); at++) {
            const Share& each = sorted_[at];
            if (at + 1 < sorted_.size()) differences_.prefetch_row(sorted_[at + 1].row);
            if (!weights_ || weights_[each.row] > 0) take(each);
            if (count_ && (count_ == most_rows_ || at + 1 == ends_[each.component]))
                add_run(each.component);
        }
    }

   private:
    static constexpr size_t kRun = 32;

    GPUKM_INLINE void take(const Share& each) {
        double* values = &values_[count_ * width_];
        differences_.each(each.row, moments_.centers + each.component * moments_.d,
                          StoreScaled{values, moments_.scale});
        values[moments_.d] = kOne;
        const double weight = weights_ ? weights_[each.row] : 1;
        shares_[count_] =
            weights_ && !repeated_ ? each.share * (weight * moments_.weight_scale) : each.share;
        repeats_[count_] = repeated_ ? i64(weight) : 1;
        total_repeats_ += repeats_[count_++];
    }

    void add_run(size_t component) {
        if (moments_.limbs == 2) {
            repeated_ ? add_entries<2, true>(component) : add_entries<2, false>(component);
        } else if (moments_.limbs == 3) {
            repeated_ ? add_entries<3, true>(component) : add_entries<3, false>(component);
        } else {
            add_entries<0, true>(component);
        }
        count_ = total_repeats_ = 0;
    }

    template <size_t kLimbs, bool kRepeated>
    void add_entries(size_t component) {
        const size_t d = moments_.d, entries = moments_.entries();
        const size_t pitch = moments_.owners() * entries;
        u64* firsts = moments_.firsts + component * (d + 1);
        u64* seconds = moments_.seconds + (moments_.shape == kTied ? 0 : component) * entries;
        add_line<kLimbs, kRepeated, false>(d, d + 1, firsts, moments_.k * (d + 1));
        if (moments_.shape == kDiagonal)
            return add_line<kLimbs, kRepeated, true>(0, d, seconds, pitch);
        for (size_t a = 0; a < d; a++)
            add_line<kLimbs, kRepeated, false>(a, a + 1, seconds + a * (a + 1) / 2, pitch);
    }

    // Adds to the sums (a, b) for b < `length`; with kSquares, to (b, b). kLimbs is 0 for any
    // number of limbs. Adding a rounder to a term leaves the term's digit in the low bits. Those
    // raw bits are summed as integers, and the rounders' own bits are subtracted once for the run.
    template <size_t kLimbs, bool kRepeated, bool kSquares>
    GPUKM_INLINE void add_line(size_t a, size_t length, u64* sums, size_t pitch) const {
        const size_t limbs = kLimbs ? kLimbs : moments_.limbs, count = count_, width = width_;
        for (size_t b = 0; b < length; b += kLanes<double>) {
            Words digits[kLimbs ? kLimbs : kMostLimbs];
            for (size_t limb = 0; limb < limbs; limb++)
                digits[limb] = Words{} - std::bit_cast<u64>(rounders_[limb]) * total_repeats_;
            const double* values = values_.data();
            for (size_t i = 0; i < count; i++, values += width) {
                const Doubles right = load(values + b);
                Doubles term = ((kSquares ? right : broadcast(values[a])) * shares_[i]) * right;
                for (size_t limb = limbs; limb--;) {
                    const Doubles rounded = term + rounders_[limb];
                    digits[limb] += kRepeated ? (Words)rounded * repeats_[i] : (Words)rounded;
                    term -= rounded - rounders_[limb];
                }
            }
            for (size_t limb = 0; limb < limbs; limb++)
                add_lanes(sums + limb * pitch + b, digits[limb], length - b);
        }
    }

    static GPUKM_INLINE void add_lanes(u64* sums, Words digits, size_t left) {
        if (left >= kLanes<u64>) return store(sums, load(sums) + digits);
        GPUKM_UNROLL
        for (size_t lane = 0; lane < kLanes<u64> - 1; lane++)
            if (lane < left) sums[lane] += digits[lane];
    }

    const Moments moments_;
    const double* const weights_;
    const bool repeated_;  // the weights are whole numbers, which multiply the digits
    const size_t width_, most_rows_;
    Differences differences_;
    std::vector<size_t> ends_;
    std::vector<Share> sorted_;
    double rounders_[kMostLimbs];
    // The current run of rows.
    Buffer<double> values_;
    double shares_[kRun];
    u64 repeats_[kRun], total_repeats_ = 0;
    size_t count_ = 0;
};

// Collects `enough` responsibilities before adding them, so that each component's runs are long.
inline void add_moments(const Rows& rows, Span span, const double* weights,
                        const Components& components, const Moments& moments, size_t enough,
                        double* log_densities) {
    Expectation expectation(rows, components);
    MomentAdder adder(rows, weights, moments);
    std::vector<Share> shares;
    for (size_t first = span.first; first < span.end; first += expectation.tile_rows()) {
        const size_t end = std::min(first + expectation.tile_rows(), span.end);
        expectation.run({first, end}, {nullptr, nullptr, log_densities}, shares);
        if (shares.size() >= enough || end == span.end) adder.add(shares), shares.clear();
    }
}

inline void add_labelled_moments(const Rows& rows, Span span, const double* weights,
                                 const i32* labels, const double* given, const Moments& moments,
                                 size_t enough) {
    MomentAdder adder(rows, weights, moments);
    std::vector<Share> shares;
    for (size_t row = span.first; row < span.end; row++) {
        require(size_t(labels[row]) < moments.k, "a label names no component");
        shares.push_back({u32(row), u32(labels[row]), given ? given[row] : 1});
        if (shares.size() >= enough || row + 1 == span.end) adder.add(shares), shares.clear();
    }
}

}  // namespace gpukm::GPUKM_ISA
