// Clusters as their sizes and sums, with their means rounded for the searches to screen.
// gpukm/backends/numpy/hierarchy/means.py is the twin.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/simd.h"
#include "hierarchy/pair_table.h"

namespace gpukm::GPUKM_ISA {

constexpr double kAbsorbed = kNoLimit;  // the penalty of a cluster that was merged away

class ClusterMeans {
   public:
    const Linkage linkage;
    const size_t m, d;
    std::vector<double> sizes, variances, lengths;  // [cluster]; the last is its rounded mean's
    std::vector<u32> row_of;                        // [cluster]: its row of the rounded means

    // [cluster]: two that its last search found near, or -1. Its next search tries them first.
    std::vector<std::array<i32, 2>> hints;

    // `rounded` gets each mean minus the origin, in float32 or float64. `sums` is (m / 2 + 1) x d
    // zeros.
    ClusterMeans(const Rows& rows, const i32* members, const double* first_sizes, Linkage linkage,
                 const double* origin, const Rows& rounded, double* sums)
        : linkage(linkage),
          m(rounded.n),
          d(rows.d),
          sizes(first_sizes, first_sizes + m),
          variances(m),
          lengths(m),
          row_of(m),
          hints(m, {-1, -1}),
          rows_(rows),
          rounded_(rounded),
          members_(members, members + m),
          origin_(origin, origin + d),
          sums_(sums),
          slots_(m) {
        std::iota(row_of.begin(), row_of.end(), 0);
    }

    // Must be called for every cluster before anything else.
    void start(Span span) {
        for (size_t cluster = span.first; cluster < span.end; cluster++)
            with_rows(cluster, cluster, [&](auto* x, auto*) { round_mean(cluster, x); });
    }

    // Moves the live clusters' rounded means to the first rows, and returns those clusters.
    std::vector<i32> compact() {
        std::vector<i32> live(m + 1);
        size_t count = 0;
        for (size_t cluster = 0; cluster < m; cluster++)
            live[count] = cluster, count += sizes[cluster] != 0;
        live.resize(count);
        for (size_t row = 0; row < count; row++) {
            const char* from = mean<char>(live[row]);
            if (std::exchange(row_of[live[row]], row) != row)
                std::copy_n(from, rounded_.row_bytes(), mean<char>(live[row]));
        }
        return live;
    }

    // The part of a merge's cost that depends on this cluster and not on the distance. Ward's cost
    // is distance² / (1/2a + 1/2b), so it is 1/2 - 1/2b for a cluster of size b. Average linkage
    // adds the cluster's variance. A larger penalty needs a smaller distance.
    double penalty(size_t cluster) const {
        if (sizes[cluster] == 0) return kAbsorbed;
        return linkage == kWard ? 0.5 - 0.5 / sizes[cluster] : variances[cluster];
    }

    double cost(size_t one, size_t other) const {
        const double a = sizes[one], b = sizes[other], pairs = a * b;
        double gap;
        with_rows(one, other, [&](auto* x, auto* y) { gap = gap_of(one, other, x, y); });
        return linkage == kWard ? 2 * gap / (pairs * (a + b))
                                : gap / (pairs * pairs) + (variances[one] + variances[other]);
    }

    // Threads may merge different pairs at once.
    void merge(size_t one, size_t other) {
        require(one < other && other < m && sizes[one] > 0 && sizes[other] > 0,
                "only live clusters can merge");
        with_rows(one, other, [&](auto* x, auto* y) { merge_pair(one, other, x, y); });
        hints[one][0] = hints[other][1];  // each one's nearest was the other
        hints[other][0] = one;
    }

    // The live cluster that this one is now part of. An absorbed one's first hint says where it
    // went.
    i32 heir_of(i32 cluster) const {
        while (sizes[cluster] == 0) cluster = hints[cluster][0];
        return cluster;
    }

   private:
    template <class T>
    T* mean(size_t cluster) const {
        return (T*)(rounded_.values<char>() + row_of[cluster] * rounded_.row_bytes());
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
        if (!slots_[one])
            slots_[one] = slots_[other] ? slots_[other]
                                        : __atomic_add_fetch(&last_slot_, 1, __ATOMIC_RELAXED);
        double* sum = sum_of(one);
        for (size_t i = 0; i < d; i++) sum[i] = (s[i] + t[i]) + b * (double{y[i]} - x[i]);
        round_mean(one, x);
    }

    template <class Value>
    void round_mean(size_t cluster, const Value* x) {
        rounded_.type == Rows::kFloat64 ? round_mean(cluster, x, mean<double>(cluster))
                                        : round_mean(cluster, x, mean<float>(cluster));
    }

    template <class Value, class Real>
    void round_mean(size_t cluster, const Value* x, Real* to) {
        const double *sum = sum_of(cluster), *origin = origin_.data(), share = 1 / sizes[cluster];
        for (size_t i = 0; i < d; i++) to[i] = (x[i] - origin[i]) + sum[i] * share;
        lengths[cluster] = std::sqrt(reference_norm<Real>(to, d, false));
    }

    const Rows rows_, rounded_;
    const std::vector<i32> members_;
    const std::vector<double> origin_;
    double* const sums_;
    std::vector<u32> slots_;  // [cluster]: its row of the sums; at first row 0, which stays zero
    u32 last_slot_ = 0;
};

}  // namespace gpukm::GPUKM_ISA
