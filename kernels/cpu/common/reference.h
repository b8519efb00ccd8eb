// The reference distance: term i is added to lane i % 32, and then the lanes fold in halves.
// Chebyshev's takes the largest term instead. gpukm/backends/numpy/reference.py is the twin.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/panel_distances.h"
#include "common/rows.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kReferenceLanes = 32;
constexpr size_t kReferenceVectors = kReferenceLanes / kLanes<double>;

GPUKM_INLINE double fold(Doubles (&lanes)[kReferenceVectors]) {
    GPUKM_UNROLL
    for (size_t half = kReferenceVectors / 2; half; half /= 2) {
        GPUKM_UNROLL
        for (size_t v = 0; v < half; v++) lanes[v] += lanes[v + half];
    }
    return sum_lanes(lanes[0]);
}

// kLargest is the absolute value, of which only the largest counts.
enum class Term { kSquare, kAbsolute, kLargest, kPlain };

template <Term kTerm>
GPUKM_INLINE Doubles term_of(Doubles a) {
    return kTerm == Term::kSquare ? a * a : kTerm == Term::kPlain ? a : absolute(a);
}

template <Term kTerm>
GPUKM_INLINE Doubles joined(Doubles a, Doubles b) {
    return kTerm == Term::kLargest ? maximum(a, b) : a + b;
}

// The sum of term(x[i] - c[i]), or without a centre of term(x[i]).
template <Term kTerm, bool kHasCenter, class Real>
GPUKM_INLINE double ordered_sum(const Real* x, const Real* c, size_t d) {
    Doubles lanes[kReferenceVectors] = {};
    size_t first = 0;
    for (; first + kReferenceLanes <= d; first += kReferenceLanes) {
        GPUKM_UNROLL
        for (size_t v = 0; v < kReferenceVectors; v++) {
            const size_t i = first + v * kLanes<double>;
            Doubles a = load_doubles(x + i);
            if constexpr (kHasCenter) a -= load_doubles(c + i);
            lanes[v] += term_of<kTerm>(a);
        }
    }
    GPUKM_UNROLL
    for (size_t v = 0; v < kReferenceVectors; v++) {
        const size_t i = first + v * kLanes<double>;
        if (i >= d) break;
        Doubles a = load_doubles_upto(x + i, d - i);
        if constexpr (kHasCenter) a -= load_doubles_upto(c + i, d - i);
        lanes[v] += term_of<kTerm>(a);
    }
    return fold(lanes);
}

template <class Real>
GPUKM_INLINE double reference_distance(const Real* x, const Real* c, size_t d, bool manhattan) {
    return manhattan ? ordered_sum<Term::kAbsolute, true>(x, c, d)
                     : ordered_sum<Term::kSquare, true>(x, c, d);
}

// It is not inlined, as k-means's loops would hold a copy that they never run.
template <class Real>
__attribute__((noinline)) double chebyshev_distance(const Real* x, const Real* c, size_t d) {
    Doubles largest{};
    for (size_t i = 0; i < d; i += kLanes<double>)
        largest = maximum(
            largest, absolute(load_doubles_upto(x + i, d - i) - load_doubles_upto(c + i, d - i)));
    return largest_lane(largest);
}

// The reference distance from zero.
template <class Real>
double reference_norm(const Real* x, size_t d, bool manhattan) {
    return manhattan ? ordered_sum<Term::kAbsolute, false>(x, x, d)
                     : ordered_sum<Term::kSquare, false>(x, x, d);
}

// The centre's `norm`, corrected at the row's stored columns. The two parts can cancel.
template <class Real>
double sparse_sum(const SparseRow<Real>& x, const Real* c, double norm, bool manhattan) {
    double terms[kReferenceLanes] = {};
    for (size_t place = 0; place < x.size; place++) {
        const double center = c[x.column(place)], step = x.values[place] - center;
        terms[place % kReferenceLanes] +=
            manhattan ? std::fabs(step) - std::fabs(center) : step * step - center * center;
    }
    Doubles lanes[kReferenceVectors];
    __builtin_memcpy(lanes, terms, sizeof lanes);
    return norm + fold(lanes);
}

// Calls add(column, difference) for each column that either row stores, in order.
template <class Real, class Add>
GPUKM_INLINE void merge_rows(const SparseRow<Real>& a, const SparseRow<Real>& b, Add add) {
    // A mask, as no branch predictor can tell which row's column comes next.
    const auto value_if = [](bool holds, double value) {
        return std::bit_cast<double>(std::bit_cast<u64>(value) & -u64{holds});
    };
    size_t i = 0, j = 0;
    while (i < a.size && j < b.size) {
        const size_t own = a.column(i), other = b.column(j);
        add(std::min(own, other),
            value_if(own <= other, a.values[i]) - value_if(other <= own, b.values[j]));
        i += own <= other, j += other <= own;
    }
    for (; i < a.size; i++) add(a.column(i), a.values[i]);
    for (; j < b.size; j++) add(b.column(j), b.values[j]);
}

// The dense reference distance of two sparse rows. A column that neither stores adds nothing.
template <class Real>
double merged_distance(const SparseRow<Real>& a, const SparseRow<Real>& b, Measure measure) {
    if (measure == kChebyshev) {
        double largest = 0;
        merge_rows(a, b,
                   [&](size_t, double step) { largest = std::max(largest, std::fabs(step)); });
        return largest;
    }
    double terms[kReferenceLanes] = {};
    merge_rows(a, b, [&](size_t column, double step) {
        terms[column % kReferenceLanes] += measure == kManhattan ? std::fabs(step) : step * step;
    });
    Doubles lanes[kReferenceVectors];
    __builtin_memcpy(lanes, terms, sizeof lanes);
    return fold(lanes);
}

// If a sparse sum is below this fraction of the centre's norm, the dense distance is used instead.
constexpr double kCancelled = 0x1p-16;

// A running sum in two float64s. An addition errs by at most 2^-104 of the larger operand.
struct WideSum {
    double high = 0, low = 0;

    GPUKM_INLINE void add(double term) {
        const double sum = high + term, arrived = sum - high;
        const double rest = (high - (sum - arrived)) + (term - arrived) + low;
        high = sum + rest;
        low = rest - (high - sum);
    }
};

// A centre for which the sparse sum cancels, with two ways to its distances that avoid that.
template <class Real>
class CancellingCenter {
   public:
    CancellingCenter(const Real* c, size_t d, Measure measure) : c_(c), d_(d), measure_(measure) {
        for (size_t first = 0; first < d; first += kReferenceLanes) {
            const size_t count = std::min(kReferenceLanes, d - first);
            if (ordered_sum<Term::kAbsolute, false>(c + first, c, count) == 0) continue;
            occupied_.push_back(first);
            for (size_t i = first; i < first + count; i++) {
                if (c[i] == 0) continue;
                norm_.add(term(c[i]));
                if (columns_.size() <= kFewValues) columns_.push_back(i), values_.push_back(c[i]);
            }
        }
        occupied_.push_back(d);
    }

    // The dense reference distance. Runs of 32 columns that are zero on both sides add nothing.
    double distance(const SparseRow<Real>& x) const {
        if (columns_.size() <= kFewValues)
            return merged_distance(x, {values_.data(), columns_.data(), values_.size()}, measure_);
        Doubles lanes[kReferenceVectors] = {};
        const u32* next = occupied_.data();
        for (size_t place = 0;;) {
            const size_t stored = place < x.size ? x.column(place) & -kReferenceLanes : d_;
            const size_t first = std::min<size_t>(*next, stored);
            if (first == d_) return measure_ == kChebyshev ? largest_lane(lanes[0]) : fold(lanes);
            next += *next == first;
            Real values[kReferenceLanes] = {};
            for (; place < x.size && x.column(place) - first < kReferenceLanes; place++)
                values[x.column(place) - first] = x.values[place];
            GPUKM_UNROLL
            for (size_t v = 0; v < kReferenceVectors; v++) {
                const size_t offset = v * kLanes<double>, i = first + offset;
                if (i >= d_) break;
                const Doubles step =
                    load_doubles(values + offset) - load_doubles_upto(c_ + i, d_ - i);
                if (measure_ == kChebyshev)
                    lanes[0] = maximum(lanes[0], absolute(step));
                else
                    lanes[v] += measure_ == kManhattan ? absolute(step) : step * step;
            }
        }
    }

    // Bounds on the reference distance, from the stored columns alone. The relative error covers
    // a sparse sum just above kCancelled several times, as the triangle inequality needs later.
    std::pair<double, double> bounds(const SparseRow<Real>& x) const {
        WideSum unstored = norm_;
        double stored = 0;
        for (size_t place = 0; place < x.size; place++) {
            const double center = c_[x.column(place)];
            unstored.add(-term(center));
            stored += term(x.values[place] - center);
        }
        const double estimate = stored + unstored.high;
        const double error = std::fabs(estimate) * (5 * d_ + 256) * (0x1p-49 / kCancelled) +
                             norm_.high * d_ * 0x1p-100 + 1e-300;
        return {estimate - error, estimate + error};
    }

   private:
    static constexpr size_t kFewValues = 64;  // a seed, being a row, often has no more

    GPUKM_INLINE double term(double a) const {
        return measure_ == kManhattan ? std::fabs(a) : a * a;
    }

    const Real* c_;
    const size_t d_;
    const Measure measure_;
    std::vector<u32> occupied_;  // the first column of each run that is not all zero, and then d
    std::vector<i32> columns_;   // of the first values that are not zero
    std::vector<Real> values_;
    WideSum norm_;
};

// Reference distances from dense or sparse rows to k x d centres.
template <class Real>
class Reference {
   public:
    // Only sparse rows need the centres' `norms`.
    Reference(const Rows& rows, const Real* centers, const double* norms, Measure measure)
        : rows_(rows), reader_(rows), centers_(centers), norms_(norms), measure_(measure) {}

    GPUKM_INLINE void select(size_t row) {
        row_ = row;
        if (!rows_.sparse()) dense_ = reader_[row];
    }

    const Real* selected() const { return dense_; }

    // The distance from the selected row to a centre.
    GPUKM_INLINE double to(size_t center) const {
        const Real* c = centers_ + center * rows_.d;
        if (measure_ == kChebyshev)
            return rows_.sparse() ? cancelling(center).distance({rows_, row_})
                                  : chebyshev_distance(dense_, c, rows_.d);
        const bool manhattan = measure_ == kManhattan;
        if (!rows_.sparse()) return reference_distance(dense_, c, rows_.d, manhattan);
        const SparseRow<Real> x(rows_, row_);
        const double sum = sparse_sum(x, c, norms_[center], manhattan);
        return sum < kCancelled * norms_[center] ? cancelling(center).distance(x) : sum;
    }

    // Made at first use, as most sparse rows never need one.
    const CancellingCenter<Real>& cancelling(size_t center) const {
        if (cancelling_.size() <= center) cancelling_.resize(center + 1);
        if (!cancelling_[center])
            cancelling_[center].emplace(centers_ + center * rows_.d, rows_.d, measure_);
        return *cancelling_[center];
    }

   private:
    const Rows rows_;
    RowReader<Real> reader_;
    const Real* centers_;
    const double* norms_;
    const Measure measure_;
    size_t row_ = 0;
    const Real* dense_ = nullptr;
    mutable std::vector<std::optional<CancellingCenter<Real>>> cancelling_;
};

template <class Real>
void norms(const Real* centers, size_t k, size_t d, bool manhattan, double* out) {
    for (size_t center = 0; center < k; center++)
        out[center] = reference_norm(centers + center * d, d, manhattan);
}

// The `measure`, from the reference distance.
GPUKM_INLINE double finished(double distance, Measure measure) {
    return measure == kEuclidean ? std::sqrt(distance)
           : measure == kCosine  ? distance * 0.5
                                 : distance;
}

// Each row's distance to the centre of its label or, without labels, to the first.
template <class Real>
void costs(const Rows& rows, Span span, const Real* centers, const double* norms, const i32* labels,
           Measure measure, double* out) {
    Reference<Real> reference(rows, centers, norms, measure);
    for (size_t row = span.first; row < span.end; row++) {
        reference.select(row);
        out[row] = finished(reference.to(labels ? labels[row] : 0), measure);
    }
}

template <class Real, class Out>
void distances_by_panels(const Rows& rows, Span span, const Real* centers, size_t k,
                         Measure measure, double scale, Out* out) {
    const size_t d = rows.d, cached = kPanelCenters * (1 + kMostPanelColumns / d);  // in about L1
    std::vector<double> panels(cached * d);
    RowReader<Real> reader(rows);
    double room[kMostPanelColumns], sums[kPanelCenters];
    for (size_t first = 0; first < k; first += cached) {
        const size_t count = std::min(cached, k - first);
        lay_out_columns(centers + first * d, count, d, panels.data());
        for (size_t row = span.first; row < span.end; row++) {
            const double* x = as_doubles(reader[row], d, room);
            for (size_t at = 0; at < count; at += kPanelCenters) {
                panel_distances(x, &panels[at * d], d, measure, sums);
                const size_t own = std::min(kPanelCenters, count - at);
                for (size_t center = 0; center < own; center++)
                    out[row * k + first + at + center] = finished(sums[center], measure) * scale;
            }
        }
    }
}

// Writes `scale` times each distance to out[row, centre].
template <class Real, class Out>
void distances(const Rows& rows, Span span, const Real* centers, const double* norms, size_t k,
               Measure measure, double scale, Out* out) {
    if (!rows.sparse() && rows.d <= std::min(kMostPanelColumns, kPanelCenters * k))
        return distances_by_panels(rows, span, centers, k, measure, scale, out);
    Reference<Real> reference(rows, centers, norms, measure);
    const size_t cached = 1 + (size_t{1} << 18) / (rows.d * sizeof(Real));  // centres, in L2
    for (size_t first = 0; first < k; first += cached) {
        for (size_t row = span.first; row < span.end; row++) {
            reference.select(row);
            for (size_t center = first; center < std::min(k, first + cached); center++)
                out[row * k + center] = finished(reference.to(center), measure) * scale;
        }
    }
}

// Each row over its length; `out` is laid out as the rows' values are.
template <class Real>
void unit_rows(const Rows& rows, Span span, Real* out) {
    RowReader<Real> reader(rows);
    for (size_t row = span.first; row < span.end; row++) {
        const size_t first = rows.sparse() ? rows.offset(row) : row * rows.d;
        const size_t count = rows.sparse() ? rows.offset(row + 1) - first : rows.d;
        const Real* x = rows.sparse() ? rows.values<Real>() + first : reader[row];
        const double squares = reference_norm(x, count, false);
        const double length = squares < kZeroRow ? kInfinity : std::sqrt(squares);
        for (size_t i = 0; i < count; i++) out[first + i] = x[i] / length;
    }
}

}  // namespace gpukm::GPUKM_ISA
