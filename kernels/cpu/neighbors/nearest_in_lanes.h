// The reducer for a few nearest rows in a k-d tree, where a distance costs far less than inserting
// it into a sorted list. So the lists of a block's queries lie side by side, one in each SIMD lane,
// and a target is inserted into all of them at once, without a branch.
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/nearest.h"
#include "common/simd.h"
#include "common/tile.h"
#include "neighbors/query_batch.h"
#include "neighbors/query_block.h"

namespace gpukm::GPUKM_ISA {

class NearestInLanes : public IndexReducer {
   public:
    static constexpr bool kKeepsNearest = true, kTakesLanes = true;
    static constexpr size_t kMostCount = 32;

    explicit NearestInLanes(const NearestRequest& request) : request_(request) {}

    void begin(Span) {
        for (size_t rank = 0; rank < request_.count; rank++) {
            std::fill_n(distances_[rank], kTileLanes, kNoLimit);
            std::fill_n(rows_[rank], kTileLanes, -1);  // so that no tie at infinity enters
        }
    }

    double limit(size_t) const { return kNoLimit; }

    GPUKM_INLINE void found_lanes(QueryBlock& block, u32 target, Lanes lanes, const double* found) {
        using Bits = VectorOf<i64, sizeof(Doubles)>;
        Bits own_bit;
        for (size_t i = 0; i < kLanes<double>; i++) own_bit[i] = 1 << i;
        const Doubles row = broadcast(double(request_.order[target]));
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<double>) {
            const i64 own = lanes >> lane & ((1 << kLanes<double>)-1);
            if (!own) continue;
            const Doubles distance =
                (own_bit & own) != 0 ? load(found + lane) : broadcast(kNoLimit);
            // Each entry that is not before the target moves one rank down.
            Doubles moved = distance, moved_row = row, worst = distance;
            for (size_t rank = 0; rank < request_.count; rank++) {
                const Doubles held = load(&distances_[rank][lane]);
                const Doubles held_row = load(&rows_[rank][lane]);
                const auto yields =
                    (distance == held ? row : distance) < (distance == held ? held_row : held);
                store(&distances_[rank][lane], worst = yields ? moved : held);
                store(&rows_[rank][lane], yields ? moved_row : held_row);
                moved = yields ? held : distance, moved_row = yields ? held_row : row;
            }
            store(block.limits + lane, worst);
        }
    }

    void finish(Span span) {
        for (size_t query = span.first; query < span.end; query++) {
            for (size_t rank = 0; rank < request_.count; rank++) {
                const size_t at = query * request_.count + rank, lane = query - span.first;
                request_.distances[at] = distances_[rank][lane];
                request_.indices[at] = rows_[rank][lane];
            }
        }
    }

   private:
    const NearestRequest request_;
    alignas(kCacheLine) double distances_[kMostCount][kTileLanes], rows_[kMostCount][kTileLanes];
};

}  // namespace gpukm::GPUKM_ISA
