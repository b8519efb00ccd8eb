// A mixture's arrays, which backends/mixture/ describes, and a reader of row - centre.
#pragma once

#include <atomic>
#include <memory>

#include "common/base.h"
#include "common/rows.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

enum Shape { kDiagonal = 0, kTied = 1, kFull = 2 };

constexpr size_t kGroup = 16;
constexpr double kFarthest = 1e250;

struct Components {
    Shape shape;
    size_t k, d;
    const double *means, *factors, *log_peaks;
    // The screen's arrays.
    const double *origin, *scales;
    const float *whitening, *panels, *terms;
    float tolerance;
    std::shared_ptr<std::atomic<int>> tiles_to_skip;  // how many more go without the screen

    size_t steps() const { return shape == kFull ? d * (d + 3) / 2 : 2 * d; }
    size_t factor_size() const { return shape == kDiagonal ? d : d * d; }
    const double* factor(size_t component) const {
        return factors + (shape == kTied ? 0 : component * factor_size());
    }
};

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

// Where a component's first value is in a [group, step, component] array.
inline size_t place_in_groups(size_t component, size_t steps) {
    return component / kGroup * steps * kGroup + component % kGroup;
}

// Reads dense rows of any type.
class Differences {
   public:
    explicit Differences(const Rows& rows)
        : d_(rows.d), wide_(rows.type == Rows::kFloat64), floats_(rows), doubles_(rows) {}

    // Calls use(column, vector) for each vector of row - center, from column `first` on. The last
    // ends in zeros.
    template <class Use>
    GPUKM_INLINE void each(size_t row, const double* center, Use&& use, size_t first = 0) {
        wide_ ? each_of(doubles_[row], center, use, first)
              : each_of(floats_[row], center, use, first);
    }

    bool wide() const { return wide_; }
    GPUKM_INLINE const float* floats(size_t row) { return floats_[row]; }
    GPUKM_INLINE const double* doubles(size_t row) { return doubles_[row]; }

    GPUKM_INLINE void prefetch_row(size_t row) const { floats_.prefetch_row(row); }

   private:
    template <class Real, class Use>
    GPUKM_INLINE void each_of(const Real* values, const double* center, Use& use, size_t a) const {
        const size_t d = d_;
        for (; a + kLanes<double> <= d; a += kLanes<double>)
            use(a, load_doubles(values + a) - load(center + a));
        if (a < d) use(a, load_doubles(values + a, d - a) - load_first(center + a, d - a));
    }

    const size_t d_;
    const bool wide_;
    RowReader<float> floats_;
    RowReader<double> doubles_;
};

// Stores each vector, times a factor.
struct StoreScaled {
    double* to;
    double scale;

    GPUKM_INLINE void operator()(size_t column, Doubles values) const {
        store(to + column, values * scale);
    }
};

}  // namespace gpukm::GPUKM_ISA
