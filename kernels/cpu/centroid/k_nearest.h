// Each row's `count` nearest centres, in order. gpukm/backends/numpy/k_nearest.py is the twin.
//
// A screen gives lower bounds from a batch of rows to every centre. For each row, the few centres
// with the smallest bounds are rechecked first. The count-th smallest of their exact keys is then
// the threshold for the other centres, so no upper bound is needed.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/screen_direct.h"
#include "common/screens.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

struct NearestQuery {
    size_t count;
    Measure measure;
    const double* prices;   // [centre], or null
    const double* weights;  // [row], or null
    double* distances;      // [row, rank]
    i32* indices;           // [row, rank]
};

// Requires centres in their original order, so that slot = index.
template <class Real>
class KNearest {
   public:
    KNearest(const Rows& rows, const Centers<Real>& centers, const NearestQuery& query,
             size_t batch_rows)
        : rows_(rows),
          centers_(centers),
          query_(query),
          batch_rows_(batch_rows),
          slots_(centers.center_tiles * kTileLanes),
          reader_(rows),
          reference_(rows, centers.values.data(), centers.norms.data(), centers.manhattan),
          listed_(slots_) {}

    void run(Span span) {
        const size_t most = std::min(batch_rows_, span.end - span.first);
        const bool coarse = centers_.screen == kInt8;
        lowers_.resize(most * slots_);
        Buffer<i8> codes(coarse * most * code_bytes(rows_.d));
        std::vector<QuantizedTerms> terms(coarse * most);
        CodedRows coded{codes.data(), terms.data()};
        std::vector<u32> batch;
        with_screen(rows_, centers_, coded, [&](auto& screen) {
            for (coded.first = span.first; coded.first < span.end; coded.first += most) {
                const Span own{coded.first, std::min(span.end, coded.first + most)};
                if (coarse) quantize_rows(rows_, own, centers_.centering, coded);
                batch.resize(own.end - own.first);
                std::iota(batch.begin(), batch.end(), own.first);
                search(screen, batch);
                if (batch.empty()) continue;
                DirectScreen<Real> finer(centers_, rows_);
                search(finer, batch);
            }
        });
    }

   private:
    struct Found {
        double key;
        i32 center;
        double distance;

        bool operator<(const Found& other) const {
            return key < other.key || (key == other.key && center < other.center);
        }
    };

    // Leaves in `batch` the rows for which a coarse screen rules out too little.
    template <class Screen>
    void search(Screen& screen, std::vector<u32>& batch) {
        Tile tile;
        for (size_t center_tile = 0; center_tile < centers_.center_tiles; center_tile++) {
            if (centers_.width(center_tile) < kTileLanes) tile = Tile();
            for (size_t first = 0; first < batch.size(); first += kTileRows) {
                screen.bound(&batch[first], batch.size() - first, center_tile, tile);
                float* to = &lowers_[first * slots_ + center_tile * kTileLanes];
                for (size_t r = 0; r < std::min(kTileRows, batch.size() - first); r++)
                    __builtin_memcpy(to + r * slots_, tile.lower[r], sizeof tile.lower[r]);
            }
        }
        const size_t most = Screen::kCoarse ? centers_.k / 8 + 2 * query_.count + 8 : slots_;
        size_t left = 0;
        for (size_t i = 0; i < batch.size(); i++)
            if (!rank(batch[i], &lowers_[i * slots_], most)) batch[left++] = batch[i];
        batch.resize(left);
    }

    // Writes the row's result, unless its threshold leaves more than `most` further centres.
    bool rank(size_t row, float* lowers, size_t most) {
        const double weight = query_.weights ? query_.weights[row] : 1;
        const double unit = std::min(centers_.unit() / weight, DBL_MAX);  // of the keys' bounds
        if (query_.prices || query_.weights) bound_keys(lowers, weight, unit);
        reference_.select(row);
        found_.clear();
        const float first_limit = limit_for_count(lowers);
        recheck(list<false>(lowers, 0, first_limit), weight);
        const float limit = found_.back().key * unit;
        if (!(limit <= first_limit)) {
            const size_t further = list<true>(lowers, first_limit, std::fmin(limit, kInfinity));
            if (further > most) return false;
            if (further) recheck(further, weight);
        }
        const bool no_direction = query_.measure == kCosine && is_zero(row);
        for (size_t i = 0; i < query_.count; i++) {
            const size_t place = row * query_.count + i;
            query_.distances[place] =
                no_direction ? 1 : finished(found_[i].distance, query_.measure);
            query_.indices[place] = found_[i].center;
        }
        return true;
    }

    // Turns bounds on distances into bounds on keys, times `unit`. Rounding is monotonic.
    GPUKM_INLINE void bound_keys(float* __restrict lowers, double weight, double unit) const {
        const double to_reference = 1 / centers_.unit();
        const double* __restrict prices = query_.prices;
        const size_t k = centers_.k;
        for (size_t slot = 0; slot < k; slot++) {
            const double weighted = weight * (std::max(lowers[slot], 0.0f) * to_reference);
            const float bound = (prices ? weighted + prices[slot] : weighted) * unit;
            lowers[slot] = bound == bound ? bound : -kInfinity;
        }
    }

    // A limit that at least `count` of the bounds are within, and not many more.
    GPUKM_INLINE float limit_for_count(const float* lowers) {
        constexpr size_t kVectors = kTileLanes / kLanes<float>;
        if (query_.count > kTileLanes / 2) {
            sorted_.assign(lowers, lowers + centers_.k);
            std::nth_element(sorted_.begin(), sorted_.begin() + query_.count - 1, sorted_.end());
            return sorted_[query_.count - 1];
        }
        // The count-th smallest of the 32 lanes' minima, found by counting to avoid branches.
        alignas(kCacheLine) float minima[kTileLanes];
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<float>) {
            Floats lowest = load(lowers + lane);
            for (size_t slot = kTileLanes + lane; slot < slots_; slot += kTileLanes)
                lowest = minimum(load(lowers + slot), lowest);
            store(minima + lane, lowest);
        }
        Floats limits = broadcast(kInfinity);
        for (size_t v = 0; v < kVectors; v++) {
            const Floats own = load(minima + v * kLanes<float>);
            Ints ranks{};
            for (const float other : minima) ranks -= other <= own;
            limits = ranks >= (i32)query_.count ? minimum(own, limits) : limits;
        }
        return least(limits);
    }

    // Lists the centres whose bounds are at most `limit` and, if kHasFloor, above `floor`.
    template <bool kHasFloor>
    GPUKM_INLINE size_t list(const float* lowers, float floor, float limit) {
        size_t count = 0;
        for (size_t first = 0; first < slots_; first += kTileLanes) {
            u32 lanes = lanes_within(lowers + first, kTileLanes, limit);
            if (kHasFloor) lanes &= ~lanes_within(lowers + first, kTileLanes, floor);
            for (; lanes; lanes &= lanes - 1) listed_[count++] = first + std::countr_zero(lanes);
        }
        while (count && listed_[count - 1] >= centers_.k) count--;  // empty slots
        return count;
    }

    // Leaves the smallest keys in `found_`. A centre that a user has set to NaN is infinitely far.
    GPUKM_INLINE void recheck(size_t listed, double weight) {
        const size_t d = rows_.d, ahead = rows_.sparse() ? 0 : std::min<size_t>(d, 512);
        for (size_t i = 0; i < listed; i++) {
            if (i + 1 < listed)
                prefetch(&centers_.values[listed_[i + 1] * d], ahead * sizeof(Real));
            const i32 center = listed_[i];
            const double reference = reference_.to(center);
            const double distance = reference == reference ? reference : kInfinity;
            const double key = weight * distance + (query_.prices ? query_.prices[center] : 0);
            found_.push_back({key, center, distance});
        }
        std::sort(found_.begin(), found_.end());
        found_.resize(query_.count);
    }

    bool is_zero(size_t row) {
        const size_t size = rows_.sparse() ? SparseRow<Real>(rows_, row).size : rows_.d;
        const Real* x = rows_.sparse() ? SparseRow<Real>(rows_, row).values : reader_[row];
        return std::all_of(x, x + size, [](Real value) { return value == 0; });
    }

    const Rows& rows_;
    const Centers<Real>& centers_;
    const NearestQuery query_;
    const size_t batch_rows_, slots_;
    RowReader<Real> reader_;
    Reference<Real> reference_;
    Buffer<float> lowers_, sorted_;  // [position in the batch, slot], and scratch for one row
    std::vector<u32> listed_;
    std::vector<Found> found_;
};

}  // namespace gpukm::GPUKM_ISA
