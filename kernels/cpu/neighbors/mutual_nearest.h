// The reducer for the nearest rows of all the index's rows. A query meets only the targets at
// earlier positions, and each pair is offered to both of its rows, which halves the products.
//
// A pair is ruled out only if it is beyond both rows' limits. So the search has two passes: over
// each batch's nearest leaves, which leaves every row with a good limit, and then over the rest.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/nearest.h"
#include "common/tile.h"
#include "common/union_find.h"
#include "neighbors/index.h"
#include "neighbors/query_batch.h"
#include "neighbors/query_block.h"

namespace gpukm::GPUKM_ISA {

// Each position's sorted list, which any thread may add to. It lies in the request's arrays, and
// starts with the position's own row.
class SharedLists {
   public:
    SharedLists(const Index& index, const NearestRequest& request)
        : request_(request), limits_(index.rows.n), locks_(new std::atomic_flag[index.rows.n]()) {
        index.threads.for_each(index.rows.n, 10 + request.count, [&](size_t position) {
            const size_t first = position * request.count;
            std::fill_n(request.distances + first, request.count, kNoLimit);
            std::fill_n(request.indices + first, request.count, -1);
            limits_[position] = kNoLimit;
            insert(position, position, 0);
        });
    }

    double limit(size_t position) const { return load_shared(limits_[position]); }

    void insert(size_t position, size_t other, double distance) {
        if (distance > limit(position)) return;
        const size_t first = position * request_.count;
        double* const distances = request_.distances + first;
        i32* const rows = request_.indices + first;
        const std::pair entry(distance, u32(request_.order[other]));
        const auto precedes = [&](size_t i) {
            return entry < std::pair(distances[i], u32(rows[i]));
        };

        while (locks_[position].test_and_set(std::memory_order_acquire)) std::this_thread::yield();
        if (size_t rank = request_.count - 1; precedes(rank)) {
            for (; rank && precedes(rank - 1); rank--)
                distances[rank] = distances[rank - 1], rows[rank] = rows[rank - 1];
            distances[rank] = distance, rows[rank] = entry.second;
            store_shared(limits_[position], distances[request_.count - 1]);
        }
        locks_[position].clear(std::memory_order_release);
    }

   private:
    const NearestRequest request_;
    std::vector<double> limits_;  // each list's last distance, where a leaf's are side by side
    const std::unique_ptr<std::atomic_flag[]> locks_;
};

// Its queries are all the positions, so a query's index is its position.
class MutualNearest : public IndexReducer {
   public:
    static constexpr bool kKeepsNearest = true, kMutual = true;

    MutualNearest(const Index& index, SharedLists& lists, Span swept)
        : nodes_(index.tree.nodes), lists_(lists), swept_(swept) {}

    Span swept_rows() const { return swept_; }
    double limit(size_t query) const { return lists_.limit(query); }
    double target_limit(u32 target) const { return lists_.limit(target); }

    Lanes wants_node(const QueryBlock& block, size_t node) const {
        return after(block, nodes_[node].first);
    }
    Lanes wants_target(const QueryBlock& block, u32 target) const { return after(block, target); }

    void found(size_t query, u32 target, double distance) {
        lists_.insert(query, target, distance);
        lists_.insert(target, query, distance);
    }

   private:
    // The lanes at later positions. No query is ever answered, so a block's are consecutive.
    static GPUKM_INLINE Lanes after(const QueryBlock& block, u32 position) {
        const i64 earlier = i64(position) + 1 - block.queries[0];
        return u64{kAllLanes} << std::clamp<i64>(earlier, 0, kTileLanes);
    }

    const std::vector<Node>& nodes_;
    SharedLists& lists_;
    const Span swept_;
};

}  // namespace gpukm::GPUKM_ISA
