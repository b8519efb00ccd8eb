// From a pair's reference distance to the distance that is added up. `DistanceSums` in
// gpukm/backends/protocol/scores.py defines it.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/base.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

enum class PairMetric { kEuclidean, kManhattan, kArc, kChebyshev };  // protocol.PairMetric

class PairRule {
   public:
    PairRule(PairMetric metric, int dropped_bits)
        : metric_(metric), unit_(i64{1} << dropped_bits) {}

    Measure measure() const {
        return metric_ == PairMetric::kManhattan   ? kManhattan
               : metric_ == PairMetric::kChebyshev ? kChebyshev
                                                   : kSquared;
    }
    bool rounds() const { return unit_ > 1; }

    // Turns a row of products into values that round as the reference distances do. A pair's
    // estimate is norms - 2 * product, and errs by at most `slack` * norms. If it is too near a
    // rounding boundary for that, exact(point) is called. Both arrays are padded to whole vectors.
    template <class Exact>
    GPUKM_INLINE void settle(double* products, size_t count, double norm, const double* norms,
                             double slack, Exact exact) const {
        const i64 half = unit_ / 2, mask = -unit_;
        const auto round = [&](Doubles value) { return (Doubles)(((Longs)value + half) & mask); };
        for (size_t first = 0; first < count; first += kLanes<double>) {
            const Doubles both = norm + load(norms + first), product = load(products + first);
            const Doubles estimate = both - (product + product), error = both * slack + 1e-300;
            const Doubles upper = round(estimate + error);
            store(products + first, upper);
            u32 doubtful = at_most(upper, round(estimate - error)) ^ ((1u << kLanes<double>)-1);
            for (; doubtful; doubtful &= doubtful - 1) {
                const size_t point = first + std::countr_zero(doubtful);
                if (point < count) products[point] = exact(point);
            }
        }
    }

    void finish(double* values, size_t count) const {
        if (metric_ == PairMetric::kEuclidean)
            convert(values, count, [](double square) { return std::sqrt(square); });
        else if (metric_ == PairMetric::kArc)
            convert(values, count, [](double square) { return angle(square); });
        else if (rounds())
            convert(values, count, [](double sum) { return sum; });
    }

   private:
    template <class Convert>
    GPUKM_INLINE void convert(double* values, size_t count, Convert to_distance) const {
        const i64 half = unit_ / 2, mask = -unit_;
        const auto round = [&](double value) {
            return std::bit_cast<double>((std::bit_cast<i64>(value) + half) & mask);
        };
        for (size_t i = 0; i < count; i++) values[i] = round(to_distance(round(values[i])));
    }

    // The twin of `angles` in gpukm/backends/arcs.py.
    static GPUKM_INLINE double angle(double squared_chord) {
        const double squared_sine = squared_chord < 4 ? squared_chord / 4 : 1;
        double tangent = std::sqrt(squared_sine) / (1 + std::sqrt(1 - squared_sine));
        GPUKM_UNROLL
        for (int i = 0; i < 3; i++) tangent /= 1 + std::sqrt(1 + tangent * tangent);
        double series = 0;
        GPUKM_UNROLL
        for (int i = 8; i >= 0; i--)
            series = (i % 2 ? -1.0 : 1.0) / (2 * i + 1) + series * (tangent * tangent);
        return 32 * tangent * series;
    }

    const PairMetric metric_;
    const i64 unit_;
};

}  // namespace gpukm::GPUKM_ISA
