// The means of clusters that merge along links. gpukm/backends/numpy/graphs/linked_merges.py has
// the twin, and gives the formulas.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base.h"
#include "graphs/linkage.h"

namespace gpukm {

class LinkedMeans {
   public:
    const size_t d;

    LinkedMeans(Linkage linkage, const double* rows, size_t n, size_t d)
        : d(d), linkage_(linkage), values_(n * (kFirstColumn + 2 * d)) {
        for (size_t row = 0; row < n; row++) {
            double* const own = of(row);
            own[kSize] = 1, own[kFirstRow] = double(row);
            std::copy_n(rows + row * d, d, own + kFirstColumn);
        }
    }

    double cost(i32 one, i32 other) const {
        const double a = of(one)[kSize], b = of(other)[kSize], pairs = a * b;
        const double *x = of(one) + kFirstColumn, *y = of(other) + kFirstColumn;
        const double *s = x + d, *t = y + d;
        const double gap = ordered_sum([&](size_t i) {
            const double step = pairs * (x[i] - y[i]) + (b * s[i] - a * t[i]);
            return step * step;
        });
        return linkage_ == Linkage::kWard ? 2 * gap / (pairs * (a + b)) : gap / (pairs * pairs);
    }

    void merge(i32 kept, i32 absorbed) {
        const double *lower = of(kept), *higher = of(absorbed);
        if (higher[kFirstRow] < lower[kFirstRow]) std::swap(lower, higher);
        const double a = lower[kSize], b = higher[kSize];
        const double share = linkage_ == Linkage::kMedian ? 0.5 : 1;
        double* const merged = of(kept);
        for (size_t i = kFirstColumn; i < kFirstColumn + d; i++) {
            merged[d + i] = share * ((lower[d + i] + higher[d + i]) + b * (higher[i] - lower[i]));
            merged[i] = lower[i];
        }
        merged[kSize] = share * (a + b), merged[kFirstRow] = lower[kFirstRow];
    }

   private:
    // A cluster's values lie together, as clusters are visited in no order: its size, the number
    // of its first row, that row, and the sum of its rows' differences from it.
    static constexpr size_t kSize = 0, kFirstRow = 1, kFirstColumn = 2;

    const double* of(size_t cluster) const { return &values_[cluster * (kFirstColumn + 2 * d)]; }
    double* of(size_t cluster) { return &values_[cluster * (kFirstColumn + 2 * d)]; }

    // The sum of term(i) over the columns, in the order of the reference distance.
    template <class Term>
    double ordered_sum(Term term) const {
        constexpr size_t kLanes = 32;
        double lanes[kLanes];
        size_t used = std::min(d, kLanes);
        for (size_t i = 0; i < used; i++) lanes[i] = term(i);
        for (size_t first = kLanes; first < d; first += kLanes)
            for (size_t i = 0; i < std::min(kLanes, d - first); i++) lanes[i] += term(first + i);
        for (size_t half = kLanes / 2; half; used = std::min(used, half), half /= 2)
            for (size_t i = half; i < used; i++) lanes[i - half] += lanes[i];
        return lanes[0];
    }

    const Linkage linkage_;
    std::vector<double> values_;
};

}  // namespace gpukm
