// Clusters as their sizes and sums, with their means rounded to Real for the searches to screen.
// gpukm/backends/numpy/hierarchy/means.py is the twin.
#pragma once

#include <vector>

#include "common/base.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/simd.h"
#include "hierarchy/pair_table.h"

namespace gpukm::GPUKM_ISA {

constexpr double kAbsorbed = kNoLimit;  // the handicap of a cluster that was merged away

template <class Real>
class ClusterMeans {
   public:
    const Linkage linkage;
    const size_t m, d;
    const Rows rounded;                    // [cluster]: the mean minus the origin
    std::vector<double> sizes, variances;  // [cluster]
    std::vector<double> handicaps;         // [cluster]: see `handicap_of`

    // `writable` is the memory of `rounded`, and `sums` is (m / 2 + 1) x d zeros.
    ClusterMeans(const Rows& rows, const i32* members, const double* first_sizes, Linkage linkage,
                 const double* origin, const Rows& rounded, Real* writable, double* sums)
        : linkage(linkage),
          m(rounded.n),
          d(rows.d),
          rounded(rounded),
          sizes(first_sizes, first_sizes + m),
          variances(m),
          handicaps(m),
          rows_(rows),
          members_(members, members + m),
          origin_(origin, origin + d),
          means_(writable),
          sums_(sums),
          slots_(m) {}

    // Must be called for every cluster before anything else.
    void start(Span span) {
        for (size_t cluster = span.first; cluster < span.end; cluster++) {
            with_rows(cluster, cluster, [&](auto* x, auto*) { round_mean(cluster, x); });
            handicaps[cluster] = handicap_of(cluster);
        }
    }

    const Real* mean(size_t cluster) const { return means_ + cluster * d; }

    double cost(size_t one, size_t other) const {
        const double a = sizes[one], b = sizes[other], pairs = a * b;
        double gap;
        with_rows(one, other, [&](auto* x, auto* y) { gap = gap_of(one, other, x, y); });
        return linkage == kWard ? 2 * gap / (pairs * (a + b))
                                : gap / (pairs * pairs) + (variances[one] + variances[other]);
    }

    void merge(size_t one, size_t other) {
        require(one < other && other < m && sizes[one] > 0 && sizes[other] > 0,
                "only live clusters can merge");
        with_rows(one, other, [&](auto* x, auto* y) { merge_pair(one, other, x, y); });
    }

   private:
    // A cluster's *handicap* is the part of a merge's cost that depends on it and not on distance.
    // Ward's cost is distance² / (1/2a + 1/2b), so it is 1/2 - 1/2b for a cluster of size b.
    // Average linkage adds the cluster's variance. A larger handicap needs a smaller distance.
    double handicap_of(size_t cluster) const {
        return linkage == kWard ? 0.5 - 0.5 / sizes[cluster] : variances[cluster];
    }

    double* sum_of(size_t cluster) const { return sums_ + slots_[cluster] * d; }

    // Calls work(x, y) with the two clusters' first rows.
    template <class Work>
    GPUKM_INLINE void with_rows(size_t one, size_t other, Work work) const {
        const size_t x = members_[one], y = members_[other];
        if (rows_.type == Rows::kFloat64)
            return work(rows_.values<double>() + x * d, rows_.values<double>() + y * d);
        RowReader<float> first(rows_), second(rows_);
        work(first[x], second[y]);
    }

    // (size a x size b)² x the squared distance between the two clusters' means.
    template <class Value>
    double gap_of(size_t one, size_t other, const Value* x, const Value* y) const {
        const double a = sizes[one], b = sizes[other], *s = sum_of(one), *t = sum_of(other);
        Doubles lanes[kReferenceVectors] = {};
        for (size_t first = 0; first < d; first += kReferenceLanes) {
            GPUKM_UNROLL
            for (size_t v = 0; v < kReferenceVectors; v++) {
                const size_t i = first + v * kLanes<double>;
                if (i >= d) break;
                const Doubles rows =
                    load_doubles_upto(x + i, d - i) - load_doubles_upto(y + i, d - i);
                const Doubles step =
                    a * b * rows + (b * load_upto(s + i, d - i) - a * load_upto(t + i, d - i));
                lanes[v] += step * step;
            }
        }
        return fold(lanes);
    }

    template <class Value>
    void merge_pair(size_t one, size_t other, const Value* x, const Value* y) {
        const double a = sizes[one], b = sizes[other], *s = sum_of(one), *t = sum_of(other);
        const double rise = gap_of(one, other, x, y) / (a * b * (a + b));
        variances[one] = ((a * variances[one] + b * variances[other]) + rise) / (a + b);
        sizes[one] = a + b, sizes[other] = 0;
        if (!slots_[one]) slots_[one] = slots_[other] ? slots_[other] : ++last_slot_;
        double* sum = sum_of(one);
        for (size_t i = 0; i < d; i++) sum[i] = (s[i] + t[i]) + b * (double{y[i]} - x[i]);
        handicaps[one] = handicap_of(one), handicaps[other] = kAbsorbed;
        round_mean(one, x);
    }

    template <class Value>
    void round_mean(size_t cluster, const Value* x) {
        const double *sum = sum_of(cluster), *origin = origin_.data(), share = 1 / sizes[cluster];
        Real* to = means_ + cluster * d;
        for (size_t i = 0; i < d; i++) to[i] = (x[i] - origin[i]) + sum[i] * share;
    }

    const Rows rows_;
    const std::vector<i32> members_;
    const std::vector<double> origin_;
    Real* const means_;
    double* const sums_;
    std::vector<u32> slots_;  // [cluster]: its row of the sums; at first row 0, which stays zero
    u32 last_slot_ = 0;
};

}  // namespace gpukm::GPUKM_ISA
