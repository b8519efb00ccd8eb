// What a sparse row shares with each of some sparse points, from an inverted index of the points.
// Both are float64, and have been taken about an origin.
//
// The squared distance is norms - 2 * the dot product. The Manhattan distance has the same form,
// where the "product" of two values is the smaller magnitude if their signs agree, and otherwise 0.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/reference.h"

namespace gpukm::GPUKM_ISA {

class SparseProducts {
   public:
    std::vector<double> norms;  // the points', padded to a whole vector

    SparseProducts(const Rows& points, bool manhattan)
        : norms(round_up(points.n, kLanes<double>)),
          count_(points.n),
          manhattan_(manhattan),
          entries_(points.offset(points.n) - points.offset(0)),
          mask_(std::bit_ceil(std::min(points.d, 4 * entries_.size() + 1)) - 1),
          starts_(mask_ + 3) {
        for (size_t point = 0; point < count_; point++) {
            const SparseRow<double> x(points, point);
            norms[point] = reference_norm(x.values, x.size, manhattan);
            longest_ = std::max(longest_, x.size);
            for (size_t place = 0; place < x.size; place++)
                starts_[(x.column(place) & mask_) + 2]++;
        }
        std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
        for (size_t point = 0; point < count_; point++) {
            const SparseRow<double> x(points, point);
            for (size_t place = 0; place < x.size; place++) {
                const u32 column = x.column(place);
                entries_[starts_[(column & mask_) + 1]++] = {column, u32(point), x.values[place]};
            }
        }
    }

    // As `DenseProducts::slack`, where no lane has more non-zero terms than the two rows store.
    double slack(const SparseRow<double>& x, size_t d) const {
        const size_t lane = std::min(x.size + longest_, d / kReferenceLanes) + 7;
        return (x.size + 3 * lane + 16) * 0x1p-53;
    }

    // `out` is padded to a whole vector.
    void multiply(const SparseRow<double>& x, double* out) const {
        std::fill_n(out, norms.size(), 0);
        if (!manhattan_) return add(x, out, [](double a, double b) { return a * b; });
        add(x, out, [](double a, double b) {
            return std::min(std::fabs(a), std::max(std::copysign(1.0, a) * b, 0.0));
        });
    }

   private:
    struct Entry {
        u32 column, point;
        double value;
    };

    template <class Product>
    GPUKM_INLINE void add(const SparseRow<double>& x, double* out, Product product) const {
        for (size_t place = 0; place < x.size; place++) {
            const size_t column = x.column(place), bucket = column & mask_;
            const double value = x.values[place];
            const Entry* const end = entries_.data() + starts_[bucket + 1];
            for (const Entry* entry = entries_.data() + starts_[bucket]; entry < end; entry++)
                if (entry->column == column) out[entry->point] += product(value, entry->value);
        }
    }

    const size_t count_;
    const bool manhattan_;
    size_t longest_ = 0;
    std::vector<Entry> entries_;  // by bucket: the low bits of the column, as there may be billions
    const size_t mask_;
    std::vector<size_t> starts_;
};

}  // namespace gpukm::GPUKM_ISA
