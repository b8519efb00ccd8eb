// The distances from a tile of rows to a tile of points, and their sums by cluster.
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/panel_distances.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/simd.h"
#include "common/threads.h"
#include "scores/dense_products.h"
#include "scores/pair_rule.h"
#include "scores/sparse_products.h"

namespace gpukm::GPUKM_ISA {

// protocol.Members
struct Members {
    size_t count;
    const i32 *clusters, *offsets, *rows;
    const double* weights;
};

class DistanceTable {
   public:
    const size_t d;

    // With an `origin`, dense rows' distances come from products about it. That pays only if the
    // rule rounds.
    DistanceTable(PairRule rule, const double* origin, size_t d)
        : d(d), rule_(rule), by_products_(origin), products_(origin, origin ? d : 0) {}

    size_t rows() const { return rows_; }
    size_t points() const { return points_; }

    // If the rows are the points, a pair is computed only once.
    template <class Real>
    void fill_dense(const Threads& threads, const Rows& rows, const Rows& points, bool are_same) {
        resize(rows.n, points.n);
        if (by_products_) products_.pack<Real>(threads, rows, points);
        const size_t down = (rows_ + kBlock - 1) / kBlock, across = (points_ + kBlock - 1) / kBlock;
        threads.for_each(down * across, kBlock * kBlock * (2 + 0.1 * rows.d), [&](size_t block) {
            const size_t top = block / across * kBlock, left = block % across * kBlock;
            if (are_same && left < top) return;
            const Span own{top, std::min(top + kBlock, rows_)};
            const Span other{left, std::min(left + kBlock, points_)};
            if (by_products_)
                by_products<Real>(rows, own, points, other);
            else
                by_differences<Real>(rows, own, points, other);
            for (size_t row = own.first; row < own.end; row++)
                rule_.finish(&at(row, left), other.end - left);
            if (are_same && left > top) mirror(own, other);
        });
    }

    // The `centred` rows and points are float64, and less one origin.
    template <class Real>
    void fill_sparse(const Threads& threads, const Rows& rows, const Rows& points,
                     const Rows& centred_rows, const Rows& centred_points) {
        resize(rows.n, points.n);
        const Measure measure = rule_.measure();
        const bool manhattan = measure == kManhattan;
        const SparseProducts products(centred_points, manhattan);
        threads.for_each(rows_, 10.0 * points_, [&](size_t row) {
            const SparseRow<Real> given(rows, row);
            const SparseRow<double> x(centred_rows, row);
            const auto exact = [&](size_t point) {
                return merged_distance(given, SparseRow<Real>(points, point), measure);
            };
            if (measure == kChebyshev) {  // no product gives it
                for (size_t point = 0; point < points_; point++) at(row, point) = exact(point);
            } else {
                products.multiply(x, &at(row, 0));
                rule_.settle(&at(row, 0), points_, reference_norm(x.values, x.size, manhattan),
                             products.norms.data(), products.slack(x, d), exact);
            }
            rule_.finish(&at(row, 0), points_);
        });
    }

    // Adds each member's distances to totals[its cluster, point], in the members' order. If
    // `transposed`, the points are the members, and the totals are the rows'.
    void add(const Threads& threads, const Members& members, bool transposed,
             double* totals) const {
        const size_t count = transposed ? rows_ : points_, depth = transposed ? points_ : rows_;
        const double nanoseconds = kStrip * (depth + 0.3 * members.offsets[members.count]);
        threads.for_spans((count + kStrip - 1) / kStrip, nanoseconds, [&](Span span) {
            Buffer<double> strip(depth * kStrip);
            for (size_t first = span.first * kStrip; first < span.end * kStrip; first += kStrip) {
                const size_t width = std::min(kStrip, count - first);
                if (transposed)
                    copy_rows(first, width, strip.data());
                else
                    copy_points(first, strip.data());
                add_strip(strip.data(), members, width, totals + first, count);
            }
        });
    }

   private:
    static constexpr size_t kBlock = 192;  // a task's side; a multiple of every group and panel
    static constexpr size_t kStrip = 16, kStripVectors = kStrip / kLanes<double>;
    static constexpr size_t kCachedValues = 1 << 14;  // of the points, in about L2

    void resize(size_t rows, size_t points) {
        rows_ = rows, points_ = points;
        stride_ = round_up(points, 2 * kStrip) + kStrip;  // a power of two would thrash the cache
        grow(values_, round_up(rows, DenseProducts::kGroup) * stride_);
    }

    double& at(size_t row, size_t point) { return values_[row * stride_ + point]; }

    template <class Real>
    void by_products(const Rows& rows, Span own, const Rows& points, Span other) {
        products_.multiply(own, other, values_.data(), stride_);
        RowReader<Real> row_reader(rows), point_reader(points);
        for (size_t row = own.first; row < own.end; row++) {
            const Real* x = nullptr;
            const auto exact = [&](size_t point) {
                if (!x) x = row_reader[row];
                return reference_distance(x, point_reader[other.first + point], rows.d, false);
            };
            rule_.settle(&at(row, other.first), other.end - other.first, products_.row_norms[row],
                         &products_.point_norms[other.first], products_.slack(), exact);
        }
    }

    template <class Real>
    void by_differences(const Rows& rows, Span own, const Rows& points, Span other) {
        const size_t cached = std::min(round_up(kCachedValues / d + 1, kPanelCenters), kBlock);
        RowReader<Real> row_reader(rows), point_reader(points);
        Buffer<double> panels(cached * d), widened(d);
        for (size_t left = other.first; left < other.end; left += cached) {
            const size_t count = std::min(cached, other.end - left);
            for (size_t i = 0; i < count; i++) {
                const size_t lane = i % kPanelCenters;
                lay_out_columns(point_reader[left + i], 1, d, &panels[(i - lane) * d + lane]);
            }
            for (size_t row = own.first; row < own.end; row++) {
                const double* const x = as_doubles(row_reader[row], d, widened.data());
                for (size_t i = 0; i < count; i += kPanelCenters)
                    panel_distances(x, &panels[i * d], d, rule_.measure(), &at(row, left + i));
            }
        }
    }

    void mirror(Span own, Span other) {
        for (size_t point = other.first; point < other.end; point++)
            for (size_t row = own.first; row < own.end; row++) at(point, row) = at(row, point);
    }

    // A strip is [member][kStrip]. It stays in the cache while each clustering reads it.
    void copy_points(size_t first, double* strip) const {
        for (size_t row = 0; row < rows_; row++) {
            const double* const from = &values_[row * stride_ + first];
            prefetch(from + 8 * stride_, kStrip * sizeof(double));
            __builtin_memcpy(strip + row * kStrip, from, kStrip * sizeof(double));
        }
    }

    void copy_rows(size_t first, size_t count, double* strip) const {
        for (size_t lane = 0; lane < count; lane += 2) {  // the rows are padded to an even number
            const double* const upper = &values_[(first + lane) * stride_];
            for (size_t point = 0; point < points_; point++) {
                const Short<double> pair{upper[point], upper[stride_ + point]};
                __builtin_memcpy(strip + point * kStrip + lane, &pair, sizeof pair);
            }
        }
    }

    static void add_strip(const double* strip, const Members& members, size_t width, double* totals,
                          size_t stride) {
        for (size_t i = 0; i < members.count; i++) {
            double *const to = totals + members.clusters[i] * stride, padded[kStrip];
            double* const own = width == kStrip ? to : padded;
            if (own != to) std::fill(std::copy_n(to, width, padded), padded + kStrip, 0);
            Doubles sums[kStripVectors];
            GPUKM_UNROLL
            for (size_t v = 0; v < kStripVectors; v++) sums[v] = load(own + v * kLanes<double>);
            for (i32 place = members.offsets[i]; place < members.offsets[i + 1]; place++) {
                const double* const distances = strip + members.rows[place] * kStrip;
                GPUKM_UNROLL
                for (size_t v = 0; v < kStripVectors; v++)
                    sums[v] += members.weights[place] * load(distances + v * kLanes<double>);
            }
            GPUKM_UNROLL
            for (size_t v = 0; v < kStripVectors; v++) store(own + v * kLanes<double>, sums[v]);
            if (own != to) std::copy_n(padded, width, to);
        }
    }

    const PairRule rule_;
    const bool by_products_;
    DenseProducts products_;
    size_t rows_ = 0, points_ = 0, stride_ = 0;
    Buffer<double> values_;  // [row][point], padded
};

}  // namespace gpukm::GPUKM_ISA
