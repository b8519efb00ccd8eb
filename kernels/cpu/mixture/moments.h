// The components' integer moments, in the format of backends/mixture/moments.py.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/simd.h"
#include "common/sums.h"
#include "mixture/components.h"
#include "mixture/elementary.h"
#include "mixture/expectation.h"
#include "mixture/limb_sums.h"

namespace gpukm::GPUKM_ISA {

constexpr double kOne = 0x1p32;

// The largest magnitude in some vectors.
struct Reach {
    Doubles lanes = {};

    GPUKM_INLINE void operator()(size_t, Doubles values) {
        lanes = maximum(lanes, absolute(values));
    }
};

// Collects a run of rows for each component, and adds a full run in registers.
class MomentAdder {
   public:
    // It adds only these rows of a triangle of second moments, and the first moments with the last.
    // It holds about `most_waiting` responsibilities at most.
    MomentAdder(const Rows& rows, const double* weights, const Moments& moments, Span triangle_rows,
                size_t most_waiting)
        : rows_(rows),
          moments_(moments),
          triangle_rows_(triangle_rows),
          weights_(weights),
          repeated_(weights && moments.weight_scale == 0),
          splits_small_(moments.shape == kDiagonal && !repeated_ && moments.d >= kSmallColumns &&
                        rows.type >= Rows::kFloat32),
          width_(round_up(moments.d + 1, kLanes<double>)),
          // Diagonal covariances have few sums, so it matters more that the rows stay in the cache.
          most_rows_(
              std::min(moments.shape == kDiagonal ? std::max<size_t>(4096 / width_, 4) : kRun,
                       std::clamp<size_t>(most_waiting / (2 * moments.k), 1, kRun))),
          differences_(rows),
          lengths_(2 * moments.k),
          runs_(new Member[lengths_.size() * (most_rows_ | 1)]),
          values_(most_rows_ * width_),
          weighted_(moments.shape == kDiagonal ? 0 : values_.size()) {
        for (size_t limb = 0; limb < moments.limbs; limb++) {
            rounders_[limb] = std::ldexp(kRounder, int(limb * moments.limb_bits));
            first_rounders_[limb] = rounders_[limb] / kOne;
        }
    }

    GPUKM_INLINE void add(size_t row, size_t component, double responsibility) {
        if (weights_ && !(weights_[row] > 0)) return;
        if (weights_ && !repeated_) responsibility *= weights_[row] * moments_.weight_scale;
        const size_t run = component + moments_.k * has_small_terms(row, component, responsibility);
        members(run)[lengths_[run]++] = {row, responsibility};
        if (lengths_[run] == most_rows_) add_run(run);
    }

    void finish() {
        for (size_t run = 0; run < lengths_.size(); run++)
            if (lengths_[run]) add_run(run);
    }

   private:
    static constexpr size_t kRun = 32;
    static constexpr size_t kTriangleBlock = 8;  // rows that reuse a column of the run from L1
    static constexpr size_t kSmallColumns = 32;  // with fewer, looking for small terms does not pay

    struct Member {
        size_t row;
        double responsibility;  // times the weight, unless that is a whole number
    };

    // Run j is component j's, and run k + j has its rows with small terms. An odd distance between
    // the runs spreads them over the cache's sets.
    GPUKM_INLINE Member* members(size_t run) const { return &runs_[run * (most_rows_ | 1)]; }

    // Where components overlap, most responsibilities are small. By the triangle inequality through
    // the first centre, no |v| is above the row's reach plus the component's.
    GPUKM_INLINE bool has_small_terms(size_t row, size_t component, double responsibility) {
        if (!splits_small_ || responsibility > 0.25) return false;
        if (row != reached_row_) find_reach(row);
        const double reach = row_reach_ + center_reaches_[component];
        return responsibility * reach * std::max(reach, kOne) < kSmallTerm;
    }

    void find_reach(size_t row) {
        const size_t d = moments_.d;
        const double* origin = moments_.centers;
        for (size_t j = center_reaches_.size(); j < moments_.k; j++) {
            Reach reach;
            for (size_t a = 0; a < d; a += kLanes<double>)
                reach(a, load_upto(origin + j * d + a, d - a) - load_upto(origin + a, d - a));
            center_reaches_.push_back(largest_lane(reach.lanes) * moments_.scale);
        }
        Reach reach;
        differences_.each(row, origin, reach);
        reached_row_ = row, row_reach_ = largest_lane(reach.lanes) * moments_.scale;
    }

    void add_run(size_t run) {
        const size_t component = run % moments_.k;
        const Member* own = members(run);
        count_ = std::exchange(lengths_[run], 0), total_repeats_ = 0;
        const size_t d = moments_.d;
        const double* center = moments_.centers + component * d;
        // The count's term is never small, so the vector that has it is left to the general code.
        const size_t done = run < moments_.k ? 0 : d - d % kLanes<double>;
        // Rows that lie close together were screened a moment ago, and are still in the cache.
        const bool prefetches = own[count_ - 1].row - own[0].row > 4 * count_;
        for (size_t i = 0; i < count_; i++) {
            if (prefetches && i + 1 < count_) differences_.prefetch_row(own[i + 1].row);
            double* values = &values_[i * width_];
            differences_.each(own[i].row, center, StoreScaled{values, moments_.scale}, done);
            values[d] = kOne;
            factors_[i] = own[i].responsibility;
            total_repeats_ += repeats_[i] = repeated_ ? i64(weights_[own[i].row]) : 1;
        }
        if (done) {
            differences_.wide() ? add_small<double>(component, own, done)
                                : add_small<float>(component, own, done);
        }
        if (moments_.limbs == 2) {
            repeated_ ? add_rest<LimbSums<2, true>>(component, done)
                      : add_rest<LimbSums<2, false>>(component, done);
        } else if (moments_.limbs == 3) {
            repeated_ ? add_rest<LimbSums<3, true>>(component, done)
                      : add_rest<LimbSums<3, false>>(component, done);
        } else {
            add_rest<LimbSums<0, true>>(component, done);
        }
    }

    // It reads the rows where they are. The scale is a power of 2, so its products are exact, and
    // fusing one changes no bit.
    template <class Real>
    void add_small(size_t component, const Member* own, size_t columns) {
        const Real* rows[kRun];
        for (size_t i = 0; i < count_; i++) rows[i] = rows_.values<Real>() + own[i].row * rows_.d;
        const double *center = moments_.centers + component * moments_.d, scale = moments_.scale;
        add_diagonal<SmallSums>(component, {0, columns}, [&](size_t i, size_t b) {
            return multiply_add(load_doubles(rows[i] + b), broadcast(scale),
                                load(center + b) * -scale);
        });
    }

    template <class Sums>
    void add_rest(size_t component, size_t done) {
        if (moments_.shape != kDiagonal) return add_triangle<Sums>(component);
        add_diagonal<Sums>(component, {done, moments_.d + 1},
                           [values = values_.data(), width = width_](size_t i, size_t b) {
                               return load(values + i * width + b);
                           });
    }

    // value(i, b) is a vector of v in row i of the run. A first moment's term is kOne * (r * v),
    // exactly. So r * v, which the second moments need too, is rounded as it is, by rounders that
    // are kOne times as small.
    template <class Sums, class Value>
    GPUKM_INLINE void add_diagonal(size_t component, Span columns, Value value) {
        const Moments moments = moments_;
        const size_t k = moments.k, d = moments.d, count = count_;
        for (size_t b = columns.first; b < columns.end; b += kLanes<double>) {
            Sums first(moments, first_rounders_, total_repeats_);
            Sums second(moments, rounders_, total_repeats_);
            for (size_t i = 0; i < count; i++) {
                const Doubles v = value(i, b), weighted = v * factors_[i];
                first.add(weighted, repeats_[i]), second.add(weighted * v, repeats_[i]);
            }
            first.add_to(moments.firsts + component * (d + 1) + b, k * (d + 1), d + 1 - b);
            second.add_to(moments.seconds + component * d + b, k * d, d - b);
        }
    }

    template <class Sums>
    void add_triangle(size_t component) {
        const size_t d = moments_.d, count = count_, width = width_;
        const size_t stride = moments_.owners() * moments_.entries();
        u64* firsts = moments_.firsts + component * (d + 1);
        u64* seconds =
            moments_.seconds + (moments_.shape == kTied ? 0 : component) * moments_.entries();
        const double* __restrict values = values_.data();
        double* __restrict weighted = weighted_.data();
        const auto [top, bottom] = triangle_rows_;
        for (size_t i = 0; i < count; i++) {
            const size_t from = bottom == d ? 0 : top - top % kLanes<double>;
            for (size_t b = from; b <= bottom; b += kLanes<double>)
                store(weighted + i * width + b, load(values + i * width + b) * factors_[i]);
        }
        for (size_t b = 0; b <= d && bottom == d; b += kLanes<double>) {
            Sums first(moments_, first_rounders_, total_repeats_);
            for (size_t i = 0; i < count; i++)
                first.add(load(weighted + i * width + b), repeats_[i]);
            first.add_to(firsts + b, moments_.k * (d + 1), d + 1 - b);
        }
        for (size_t block = top; block < bottom; block += kTriangleBlock) {
            const size_t end = std::min(block + kTriangleBlock, bottom);
            for (size_t b = 0; b < end; b += kLanes<double>) {
                for (size_t a = std::max(block, b); a < end; a++) {
                    Sums second(moments_, rounders_, total_repeats_);
                    for (size_t i = 0; i < count; i++)
                        second.add(weighted[i * width + a] * load(values + i * width + b),
                                   repeats_[i]);
                    second.add_to(seconds + a * (a + 1) / 2 + b, stride, a + 1 - b);
                }
            }
        }
    }

    const Rows rows_;
    const Moments moments_;
    const Span triangle_rows_;
    const double* const weights_;
    const bool repeated_;  // the weights are whole numbers, which multiply the digits
    const bool splits_small_;
    const size_t width_, most_rows_;
    Differences differences_;
    std::vector<u32> lengths_;
    const std::unique_ptr<Member[]> runs_;
    std::vector<double> center_reaches_;
    size_t reached_row_ = SIZE_MAX;
    double row_reach_ = 0;
    double rounders_[kMostLimbs], first_rounders_[kMostLimbs];
    // The run that is being added: v, r * v, and r.
    Buffer<double> values_, weighted_;
    double factors_[kRun];
    u64 repeats_[kRun], total_repeats_ = 0;
    size_t count_ = 0;
};

inline void add_moments(const Rows& rows, Span span, const double* weights,
                        const Components& components, const Moments& moments, size_t most_waiting,
                        double* log_densities) {
    Expectation expectation(rows, components);
    MomentAdder adder(rows, weights, moments, {0, moments.d}, most_waiting);
    std::vector<Responsibility> found;
    for (size_t first = span.first; first < span.end; first += expectation.tile_rows()) {
        const size_t end = std::min(first + expectation.tile_rows(), span.end);
        expectation.run({first, end}, {nullptr, nullptr, log_densities}, found);
        for (const Responsibility& each : found) adder.add(each.row, each.component, each.value);
        found.clear();
    }
    adder.finish();
}

// Pair i adds the row `rows[i]`, or if that is null row i, to the component `labels[i]`, with the
// responsibility `values[i]`, or if that is null 1.
struct GivenPairs {
    const i32 *rows, *labels;
    const double* values;
};

inline void add_given_moments(const Rows& rows, const double* weights, GivenPairs pairs, Span span,
                              const Moments& moments, Span triangle_rows, size_t most_waiting) {
    MomentAdder adder(rows, weights, moments, triangle_rows, most_waiting);
    for (size_t i = span.first; i < span.end; i++) {
        const size_t row = pairs.rows ? pairs.rows[i] : i, component = pairs.labels[i];
        require(row < rows.n && component < moments.k, "there is no such row or component");
        adder.add(row, component, pairs.values ? pairs.values[i] : 1);
    }
    adder.finish();
}

}  // namespace gpukm::GPUKM_ISA
