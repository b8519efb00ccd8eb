// Sparse rows: the two norms, corrected at the columns that a query and a target share.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/reference.h"
#include "common/simd.h"
#include "neighbors/packet.h"

namespace gpukm::GPUKM_ISA {

// The dense reference distance. A column that neither row stores adds nothing.
template <class Real>
double merged_distance(const SparseRow<Real>& a, const SparseRow<Real>& b, bool manhattan) {
    double terms[kReferenceLanes] = {};
    for (size_t i = 0, j = 0; i < a.size || j < b.size;) {
        const size_t own = i < a.size ? a.column(i) : SIZE_MAX;
        const size_t other = j < b.size ? b.column(j) : SIZE_MAX, column = std::min(own, other);
        double step = own == column ? a.values[i++] : 0;
        step -= other == column ? b.values[j++] : 0;
        terms[column % kReferenceLanes] += manhattan ? std::fabs(step) : step * step;
    }
    Doubles lanes[kReferenceVectors];
    __builtin_memcpy(lanes, terms, sizeof lanes);
    return fold(lanes);
}

template <class Real>
class CsrScreen final : public PacketScreen {
   public:
    CsrScreen(const Rows& targets, const Rows& queries, bool manhattan)
        : targets_(targets), queries_(queries), manhattan_(manhattan), slots_(targets.d) {}

    void prepare(std::span<const i32> queries) override {
        for (const size_t column : columns_) slots_[column] = 0;
        columns_.clear();
        table_.assign(kPacketLanes, 0);
        for (size_t lane = 0; lane < queries.size(); lane++) {
            const SparseRow<Real> x(queries_, rows_[lane] = queries[lane]);
            norms_[lane] = reference_norm(x.values, x.size, manhattan_);
            for (size_t place = 0; place < x.size; place++) {
                u32& slot = slots_[x.column(place)];
                if (!slot) {
                    columns_.push_back(x.column(place));
                    slot = columns_.size();
                    table_.resize(table_.size() + kPacketLanes);
                }
                table_[slot * kPacketLanes + lane] = x.values[place];
            }
        }
    }

    void screen(const Packet& packet, const u32* targets, size_t count, Hits& hits) override {
        for (size_t r = 0; r < std::min(count, kTileRows); r++) {
            const SparseRow<Real> y(targets_, targets[r]);
            manhattan_ ? bound<true>(y, hits.lower[r]) : bound<false>(y, hits.lower[r]);
            hits.lanes[r] &= lanes_at_most(hits.lower[r], packet.limits);
        }
    }

    double distance(const Packet&, size_t lane, u32 target) override {
        return merged_distance<Real>({queries_, rows_[lane]}, {targets_, target}, manhattan_);
    }

   private:
    static constexpr size_t kVectors = kPacketLanes / kLanes<double>;

    // The terms add up to at most four times the two norms, and each is rounded a few times.
    template <bool kManhattan>
    GPUKM_INLINE void bound(const SparseRow<Real>& y, double* lower) const {
        Doubles sums[kVectors] = {};
        for (size_t place = 0; place < y.size; place++) {
            const Real* column = &table_[slots_[y.column(place)] * kPacketLanes];
            const double value = y.values[place];
            GPUKM_UNROLL
            for (size_t v = 0; v < kVectors; v++) {
                const Doubles x = load_doubles(column + v * kLanes<double>);
                sums[v] = kManhattan ? sums[v] + (absolute(x - value) - absolute(x))
                                     : multiply_add(x, broadcast(-2 * value), sums[v]);
            }
        }
        const double norm = reference_norm(y.values, y.size, kManhattan);
        const double error = (y.size + columns_.size() + 64) * 0x1p-49;
        for (size_t v = 0; v < kVectors; v++) {
            const Doubles own = load(norms_ + v * kLanes<double>);
            const Doubles value = own + sums[v] + (kManhattan ? 0 : norm);
            store(lower + v * kLanes<double>, value - (own + norm) * error - 1e-300);
        }
    }

    const Rows &targets_, &queries_;
    const bool manhattan_;
    std::vector<u32> slots_;    // [column]: its row of `table_`; row 0 is all zeros
    std::vector<u32> columns_;  // the columns that any query stores
    Buffer<Real> table_;        // [slot, lane]
    size_t rows_[kPacketLanes] = {};
    double norms_[kPacketLanes] = {};
};

}  // namespace gpukm::GPUKM_ISA
