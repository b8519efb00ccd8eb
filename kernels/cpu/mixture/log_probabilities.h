// The exact weighted log-probability of a row in a component: log(weight x density).
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/simd.h"
#include "mixture/components.h"
#include "mixture/matrix_product.h"

namespace gpukm::GPUKM_ISA {

struct Pair {
    u32 row, component, place;  // `place` is the pair's index in the order of the rows
};

class LogProbabilities {
   public:
    explicit LogProbabilities(const Components& components)
        : components_(components),
          width_(round_up(components.d, kLanes<double>)),
          by_product_(components.shape != kDiagonal && components.d >= kProductColumns),
          differences_((by_product_ ? kProductPairs : kTogether) * width_),
          whitened_(by_product_ ? differences_.size() : 0) {}

    // Whether the factors are so large that pairs of one component should come together.
    bool wants_sorted() const {
        return components_.shape != kTied &&
               (by_product_ || components_.k * components_.factor_size() > kCachedValues);
    }

    // Writes log_probs[pair.place] for each pair.
    void find(Differences& rows, const Pair* pairs, size_t count, double* log_probs) {
        const Pair* const end = pairs + count;
        if (components_.shape == kDiagonal && components_.d >= kOrder) {
            for (; pairs < end; pairs++) {
                const auto [row, component, place] = *pairs;
                log_probs[place] =
                    log_prob(component, rows.wide() ? wide_diagonal(rows.doubles(row), component)
                                                    : wide_diagonal(rows.floats(row), component));
            }
        } else if (by_product_) {
            while (pairs < end) pairs += find_by_product(rows, pairs, end - pairs, log_probs);
        } else {
            for (size_t first = 0; first < count; first += kTogether) {
                Pair some[kTogether];
                for (size_t i = 0; i < kTogether; i++)
                    some[i] = pairs[std::min(first + i, count - 1)];
                find_together(rows, some, log_probs);
            }
        }
    }

   private:
    static constexpr size_t kTogether = 4;  // narrow pairs at once, to hide the additions' latency
    static constexpr size_t kProductColumns = 64, kProductPairs = 32, kCachedValues = 1 << 12;
    // The reference distance's 32 lanes take kParts vectors.
    static constexpr size_t kOrder = 32, kParts = kOrder / kLanes<double>;

    // Whitens the first pairs that have the same factor by one matrix product. Returns how many.
    size_t find_by_product(Differences& rows, const Pair* pairs, size_t most, double* log_probs) {
        const size_t d = components_.d;
        const double* factor = components_.factor(pairs[0].component);
        size_t count = 0;
        for (; count < std::min(most, kProductPairs); count++) {
            const Pair& pair = pairs[count];
            if (components_.factor(pair.component) != factor) break;
            rows.each(pair.row, components_.means + pair.component * d,
                      StoreScaled{&differences_[count * width_], 1});
        }
        std::fill_n(whitened_.data(), count * width_, 0);
        for (size_t b = 0; b < d; b += kOrder) {  // the factor's rows from b on are 0 before b
            add_product(&whitened_[b], width_, {&differences_[b], width_}, factor + b * d + b, d,
                        {count, d - b, std::min(kOrder, d - b)});
        }
        for (size_t i = 0; i < count; i++) {
            Doubles parts[kParts] = {};
            for (size_t a = 0; a < d; a += kLanes<double>) {
                const Doubles z = load(&whitened_[i * width_ + a]);
                parts[a / kLanes<double> % kParts] += z * z;
            }
            log_probs[pairs[i].place] = log_prob(pairs[i].component, folded(parts));
        }
        return count;
    }

    GPUKM_INLINE void find_together(Differences& rows, const Pair (&pairs)[kTogether],
                                    double* log_probs) {
        const size_t d = components_.d;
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
            log_probs[pairs[i].place] = log_prob(pairs[i].component, sum_lanes(parts[0][i]));
    }

    static GPUKM_INLINE double folded(Doubles (&parts)[kParts]) {
        GPUKM_UNROLL
        for (size_t half = kParts / 2; half; half /= 2) {
            GPUKM_UNROLL
            for (size_t part = 0; part < half; part++) parts[part] += parts[part + half];
        }
        return sum_lanes(parts[0]);
    }

    GPUKM_INLINE double log_prob(size_t component, double square) const {
        return components_.log_peaks[component] - 0.5 * (square < kFarthest ? square : kFarthest);
    }

    template <class Real>
    GPUKM_INLINE double wide_diagonal(const Real* row, size_t component) const {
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
        return folded(parts);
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

    const Components& components_;
    const size_t width_;
    const bool by_product_;
    Buffer<double> differences_, whitened_;
};

}  // namespace gpukm::GPUKM_ISA
