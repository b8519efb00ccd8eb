// The screen for wide dense rows: a packet acts as a centre tile of the 8-bit or the direct screen.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/screen_direct.h"
#include "common/screen_int8.h"
#include "common/simd.h"
#include "neighbors/packet.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class DenseScreen final : public PacketScreen {
   public:
    // Without `others`, a query is a position.
    DenseScreen(const Rows& targets, const i32* order, const Rows* others,
                const Centering<Real>& centering, ScreenKind kind, bool manhattan, CodedRows coded)
        : targets_(targets),
          order_(order),
          has_others_(others),
          reader_(others ? *others : targets),
          centering_(centering),
          kind_(kind),
          manhattan_(manhattan),
          coded_(coded) {
        most_packets = std::clamp<size_t>(kBatchValues / kPacketLanes / targets.d, 1, 8);
        unit = manhattan ? centering.scale : double{centering.scale} * centering.scale;
    }

    void prepare(std::span<const i32> queries) override {
        const size_t count = queries.size(), d = targets_.d;
        std::vector<i32> order(count);
        std::iota(order.begin(), order.end(), 0);
        values_.resize(count * d);
        for (size_t i = 0; i < count; i++)
            std::copy_n(reader_[has_others_ ? queries[i] : order_[queries[i]]], d, &values_[i * d]);
        direct_.reset(), selected_ = -1;
        queries_.emplace(centering_, kind_, manhattan_, order.data(), count, d, most_packets);
        queries_->update(values_.data());
        coarse_.emplace(*queries_, coded_);
        reference_.emplace(targets_, values_.data(), nullptr, manhattan_);
    }

    void screen(const Packet& packet, const u32* positions, size_t count, Hits& hits) override {
        u32 targets[2 * kTileRows];
        count = std::min(count, 2 * kTileRows);
        for (size_t r = 0; r < count; r++) targets[r] = order_[positions[r]];
        const size_t present = std::min(count, kTileRows);
        size_t left = kMostRechecks + 1;
        if (kind_ == kInt8) {
            coarse_->bound(targets, count, packet.number, tile_);
            left = keep_within(packet, present, hits);
        }
        if (left > kMostRechecks) {
            direct().bound(targets, count, packet.number, tile_);
            left = keep_within(packet, present, hits);
        }
        for (size_t r = 0; left && r < present; r++)
            if (hits.lanes[r]) widen(r, hits.lower[r]);
    }

    void bound_row(const Packet& packet, u32 row, double* lower) override {
        kind_ == kInt8 ? coarse_->bound(&row, 1, packet.number, tile_)
                       : direct().bound(&row, 1, packet.number, tile_);
        widen(0, lower);
    }

    double distance(const Packet& packet, size_t lane, u32 target) override {
        if (selected_ != target) reference_->select(order_[selected_ = target]);
        return reference_->to(packet.number * kPacketLanes + lane);
    }

   private:
    static constexpr size_t kBatchValues = 1 << 19;  // of the packets, whose codes stay in L2
    static constexpr size_t kMostRechecks = 12 * kTileRows;  // more cost more than a direct tile

    DirectScreen<Real>& direct() {
        return direct_ ? *direct_ : direct_.emplace(*queries_, targets_);
    }

    GPUKM_INLINE void widen(size_t r, double* lower) const {
        for (size_t lane = 0; lane < kPacketLanes; lane += kLanes<double>)
            store(lower + lane, load_doubles(&tile_.lower[r][lane]) * (1 / unit));
    }

    GPUKM_INLINE size_t keep_within(const Packet& packet, size_t present, Hits& hits) const {
        size_t left = 0;
        for (size_t r = 0; r < present; r++) {
            Lanes within = 0;
            GPUKM_UNROLL
            for (size_t lane = 0; lane < kPacketLanes; lane += kLanes<float>)
                within |= at_most(load(&tile_.lower[r][lane]), load(packet.screen_limits + lane))
                          << lane;
            left += std::popcount(hits.lanes[r] &= within);
        }
        return left;
    }

    const Rows& targets_;
    const i32* const order_;
    const bool has_others_;
    RowReader<Real> reader_;
    const Centering<Real>& centering_;
    const ScreenKind kind_;
    const bool manhattan_;
    const CodedRows coded_;
    Buffer<Real> values_;
    std::optional<Centers<Real>> queries_;
    std::optional<Int8Screen<Real>> coarse_;
    std::optional<DirectScreen<Real>> direct_;
    std::optional<Reference<Real>> reference_;
    i64 selected_ = -1;
    Tile tile_;
};

}  // namespace gpukm::GPUKM_ISA
