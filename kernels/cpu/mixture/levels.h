// The exact level of a row in a component: the log of its weighted density there.
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/components.h"

namespace gpukm::GPUKM_ISA {

struct Pair {
    u32 row, component;
};

class Levels {
   public:
    static constexpr size_t kTogether = 4;  // pairs at once, to hide the additions' latency

    explicit Levels(const Components& components)
        : components_(components),
          width_(round_up(components.d, kLanes<double>)),
          differences_(kTogether * width_) {}

    GPUKM_INLINE void find(Differences& rows, const Pair (&pairs)[kTogether],
                           double (&levels)[kTogether]) {
        const size_t d = components_.d;
        if (components_.shape == kDiagonal && d >= kOrder) {  // one pair hides the latency
            for (size_t i = 0; i < kTogether; i++) {
                const auto [row, component] = pairs[i];
                levels[i] =
                    level(component, rows.wide() ? wide_diagonal(rows.doubles(row), component)
                                                 : wide_diagonal(rows.floats(row), component));
            }
            return;
        }
        const double* factors[kTogether];
        for (size_t i = 0; i < kTogether; i++) {
            rows.each(pairs[i].row, components_.means + pairs[i].component * d,
                      StoreScaled{&differences_[i * width_], 1});
            factors[i] = components_.factor(pairs[i].component);
        }
        Doubles parts[kParts][kTogether];
        const size_t used = std::min(kParts, width_ / kLanes<double>);
        for (size_t part = 0; part < used; part++) {
            Doubles sums[kTogether] = {};
            for (size_t a = part * kLanes<double>; a < d; a += kOrder)
                add_squares(factors, a, sums);
            GPUKM_UNROLL
            for (size_t i = 0; i < kTogether; i++) parts[part][i] = sums[i];
        }
        for (size_t half = kParts / 2; half; half /= 2) {
            for (size_t part = 0; part < half && part + half < used; part++) {
                GPUKM_UNROLL
                for (size_t i = 0; i < kTogether; i++) parts[part][i] += parts[part + half][i];
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < kTogether; i++)
            levels[i] = level(pairs[i].component, sum_lanes(parts[0][i]));
    }

   private:
    // The reference distance's 32 lanes take kParts vectors.
    static constexpr size_t kOrder = 32, kParts = kOrder / kLanes<double>;

    GPUKM_INLINE double level(size_t component, double square) const {
        return components_.log_peaks[component] - 0.5 * (square < kFarthest ? square : kFarthest);
    }

    template <class Real>
    double wide_diagonal(const Real* row, size_t component) const {
        const size_t d = components_.d;
        const double *mean = components_.means + component * d,
                     *factor = components_.factor(component);
        Doubles parts[kParts] = {};
        size_t start = 0;
        for (; start + kOrder <= d; start += kOrder) {
            GPUKM_UNROLL
            for (size_t part = 0; part < kParts; part++) {
                const size_t a = start + part * kLanes<double>;
                const Doubles z = (load_doubles(row + a) - load(mean + a)) * load(factor + a);
                parts[part] += z * z;
            }
        }
        GPUKM_UNROLL
        for (size_t part = 0; part < kParts; part++) {
            const size_t a = start + part * kLanes<double>;
            if (a >= d) break;
            const Doubles z = (load_doubles_upto(row + a, d - a) - load_upto(mean + a, d - a)) *
                              load_upto(factor + a, d - a);
            parts[part] += z * z;
        }
        GPUKM_UNROLL
        for (size_t half = kParts / 2; half; half /= 2) {
            GPUKM_UNROLL
            for (size_t part = 0; part < half; part++) parts[part] += parts[part + half];
        }
        return sum_lanes(parts[0]);
    }

    // Adds the squares of one vector of z, from entry a on. A factor's zeros add nothing.
    GPUKM_INLINE void add_squares(const double* const (&factors)[kTogether], size_t a,
                                  Doubles (&sums)[kTogether]) const {
        const size_t d = components_.d, width = width_;
        const double* differences = differences_.data();
        Doubles z[kTogether] = {};
        if (components_.shape == kDiagonal) {
            GPUKM_UNROLL
            for (size_t i = 0; i < kTogether; i++)
                z[i] = load(differences + i * width + a) * load_upto(factors[i] + a, d - a);
        } else {
            for (size_t b = 0; b < std::min(a + kLanes<double>, d); b++) {
                GPUKM_UNROLL
                for (size_t i = 0; i < kTogether; i++)
                    z[i] += load_upto(factors[i] + b * d + a, d - a) * differences[i * width + b];
            }
        }
        GPUKM_UNROLL
        for (size_t i = 0; i < kTogether; i++) sums[i] += z[i] * z[i];
    }

    const Components components_;
    const size_t width_;
    Buffer<double> differences_;
};

}  // namespace gpukm::GPUKM_ISA
