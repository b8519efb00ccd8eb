// The queries that search an index together, and their search of one leaf. A query is an index into
// the search's list of them, and a target is a position in the index.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <vector>

#include "common/base.h"
#include "common/screens.h"
#include "common/search.h"
#include "common/simd.h"
#include "common/tile.h"
#include "neighbors/index.h"
#include "neighbors/query_block.h"
#include "neighbors/screen_boxes.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

// A reducer with the hooks for a tree. Threads share it, each with its own queries.
struct IndexReducer : Reducer {
    // True if each query just keeps its nearest few. Then each thread takes a copy, the nearest
    // cells are searched first, and all the blocks share one list of a leaf's targets.
    static constexpr bool kKeepsNearest = false;

    // If true, targets have limits too, and `found` gets each pair that is within either limit. An
    // answered query stays in the search, for the targets' sake. Only for an index of cells.
    static constexpr bool kMutual = false;
    double target_limit(u32) const { return kAnswered; }

    // The part of its way through the cells that a batch searches, counted in rows.
    Span swept_rows() const { return {0, SIZE_MAX}; }

    // A value that the query's block caches, so that the next two can test all its lanes at once.
    i32 label(size_t) const { return 0; }
    Lanes wants_node(const QueryBlock&, size_t) const { return kAllLanes; }
    Lanes wants_target(const QueryBlock&, u32) const { return kAllLanes; }

    double node_penalty(size_t) const { return 0; }  // at most that of any of its targets

    // If true, a node wholly within the limit gets one `found_node`, instead of a `found` per row.
    bool takes_nodes() const { return false; }
    void found_node(size_t, size_t) {}

    // If true, `found_lanes(block, target, lanes, distances)` replaces `found`, and lowers the
    // block's limits itself. Only for kFewColumns, whose batch is one block and whose bounds are
    // exact.
    static constexpr bool kTakesLanes = false;
};

struct QueryList {
    const Rows* others;  // null if the queries are the index's own
    const i32* numbers;  // rows of `others`, or ascending positions
    size_t size;
};

template <class Asked>
class QueryBatch {
   public:
    const Index& index;
    const QueryList list;
    Asked& reducer;
    const std::unique_ptr<BoxScreen> boxes;  // null unless the index has a k-d tree
    Buffer<QueryBlock> blocks;
    Screens* screens = nullptr;
    size_t screened = 0;  // targets, by each block

    QueryBatch(const Index& index, const QueryList& list, Asked& reducer)
        : index(index),
          list(list),
          reducer(reducer),
          boxes(index.box_screen(list.others)),
          panels_(index.query_panels(list.others)) {}

    size_t most_queries() const { return (panels_ ? panels_->most_panels : 1) * kTileLanes; }

    void start(Span queries) {
        open_.resize(queries.end - queries.first);
        std::iota(open_.begin(), open_.end(), queries.first);
        listed_leaf_ = SIZE_MAX;
        pack();
    }

    // Repacks the queries if those that are not answered would fill fewer blocks.
    void drop_answered() {
        size_t count = 0;
        for (const QueryBlock& block : blocks) count += std::popcount(block.open);
        if (count + kTileLanes > blocks.size() * kTileLanes) return;
        open_.clear();
        for (const QueryBlock& block : blocks)
            for (Lanes left = block.open; left; left &= left - 1)
                open_.push_back(block.queries[std::countr_zero(left)]);
        pack();
    }

    // Copies what the reducer now says of a query to its block.
    GPUKM_INLINE void refresh(QueryBlock& block, size_t lane) {
        const size_t query = block.queries[lane];
        const double limit = block.limits[lane] = reducer.limit(query);
        block.labels[lane] = reducer.label(query);
        if (!Asked::kMutual) block.open &= ~(Lanes{limit < 0} << lane);
        if (Asked::kHasPenalties) block.slopes[lane] = reducer.slope(query);
        if (!panels_) return;
        block.screen_limits[lane] = screen_limit(limit, screens->unit);
        if (Asked::kHasPenalties)
            block.screen_slopes[lane] = screen_factor(block.slopes[lane] * slope_unit_);
    }

    // The lanes for which these distances, with this penalty, are within the limits.
    static GPUKM_INLINE Lanes within(const QueryBlock& block, const double* lower, double penalty) {
        const auto penalized = [&](size_t lane) {
            if (!Asked::kHasPenalties) return load(lower + lane);
            return multiply_add(load(block.slopes + lane), broadcast(penalty), load(lower + lane));
        };
        return lanes_at_most<double>(penalized, each_of(block.limits));
    }

    void scan(QueryBlock& block, size_t leaf, Lanes lanes) {
        if (!Asked::kKeepsNearest || leaf != listed_leaf_) list_targets(block, leaf, lanes);
        screened += count_;
        if constexpr (Asked::kTakesLanes)
            give_lanes(block, lanes);
        else
            search_tiles(block, lanes);
    }

   private:
    // The view that `screen_tile` needs.
    struct Pairs {
        QueryBatch& batch;
        Asked& reducer;
        QueryBlock& block;
        size_t top;
        Lanes scanned;

        size_t query(size_t, size_t lane) const { return block.queries[lane]; }
        u32 target(size_t r, size_t) const { return batch.targets_[top + r]; }
        double limit(size_t r, size_t lane) const {
            if (!Asked::kMutual) return block.limits[lane];
            return std::max(block.limits[lane], batch.target_limits_[top + r]);
        }
        GPUKM_INLINE void refresh(size_t r, size_t lane) {
            batch.refresh(block, lane);
            if (Asked::kMutual) batch.refresh_target(top + r);
        }

        GPUKM_INLINE Lanes listed(size_t r) const {
            if (!Asked::kKeepsNearest) return block.open & batch.wanted_[top + r];
            return block.open & scanned & reducer.wants_target(block, target(r, 0));
        }
        GPUKM_INLINE Lanes wanted(size_t r) const {
            return Asked::kKeepsNearest ? kAllLanes
                                        : block.open & reducer.wants_target(block, target(r, 0));
        }
        GPUKM_INLINE Lanes within(size_t r, const double* lower) const {
            const Lanes lanes = QueryBatch::within(block, lower, reducer.penalty(target(r, 0)));
            if (!Asked::kMutual) return lanes;
            return lanes | lanes_within(lower, batch.target_limits_[top + r]);
        }
        GPUKM_INLINE Floats excess(size_t r, const float* lower, size_t lane) const {
            Floats limits = load(block.screen_limits + lane);
            if (Asked::kMutual)
                limits = maximum(limits, broadcast(batch.target_screen_limits_[top + r]));
            const Floats excess = load(lower + lane) - limits;
            if (!Asked::kHasPenalties) return excess;
            return multiply_add(load(block.screen_slopes + lane),
                                broadcast(batch.penalties_[top + r]), excess);
        }
    };

    GPUKM_INLINE void refresh_target(size_t i) {
        target_limits_[i] = reducer.target_limit(targets_[i]);
        target_screen_limits_[i] = screen_limit(target_limits_[i], screens->unit);
    }

    TilePlace place(const QueryBlock& block, size_t top) const {
        return {(index.has_boxes() ? targets_ : rows_) + top, count_ - top, block.panel};
    }

    GPUKM_INLINE void search_tiles(QueryBlock& block, Lanes lanes) {
        // After the leading axes, a tile's recheck waits for the next tile's screen.
        const size_t delay = screens->coarsest == kAxes ? kTileRows : 0;
        Survivors left[2];
        for (size_t top = 0; top < count_ + delay && lanes & block.open; top += kTileRows) {
            Pairs pairs{*this, reducer, block, top, lanes};
            size_t turn = top / kTileRows % 2;
            if (top < count_)
                screen_tile(*screens, place(block, top), tiles_[turn], false, pairs, left[turn]);
            if (top < delay) continue;
            turn = (pairs.top -= delay) / kTileRows % 2;
            recheck_tile(*screens, place(block, pairs.top), tiles_[turn], left[turn], pairs);
        }
    }

    GPUKM_INLINE void give_lanes(QueryBlock& block, Lanes lanes) {
        Lanes wanted[kTileRows];
        std::fill_n(wanted, kTileRows, lanes);
        PreciseTile tile;
        for (size_t top = 0; top < count_; top += kTileRows) {
            screens->bound_precisely(place(block, top), wanted, tile);
            for (size_t r = 0; r < place(block, top).height(); r++)
                if (const Lanes left = lanes & within(block, tile.lower[r], 0))
                    reducer.found_lanes(block, targets_[top + r], left, tile.lower[r]);
        }
    }

    // Puts the queries of `open_` into as few blocks as hold them.
    void pack() {
        blocks.assign((open_.size() + kTileLanes - 1) / kTileLanes, QueryBlock{});
        if (open_.empty()) return;
        numbers_.resize(open_.size());
        for (size_t i = 0; i < open_.size(); i++) numbers_[i] = list.numbers[open_[i]];
        if (boxes) screens = &boxes->prepare(numbers_);
        if (panels_) screens = &panels_->prepare(numbers_);
        penalty_unit_ = reducer.penalty_unit(screens->unit);
        slope_unit_ = screens->unit / penalty_unit_;
        for (size_t i = 0; i < open_.size(); i++) {
            QueryBlock& block = blocks[i / kTileLanes];
            block.panel = i / kTileLanes;
            block.queries[i % kTileLanes] = block.last_query = open_[i];
            block.open |= Lanes{1} << i % kTileLanes;
            refresh(block, i % kTileLanes);
        }
    }

    GPUKM_INLINE void list_targets(const QueryBlock& block, size_t leaf, Lanes lanes) {
        const Node node = index.tree.nodes[listed_leaf_ = leaf];
        size_t count = 0;
        for (u32 target = node.first; target < node.end; target++) {
            const Lanes wanted =
                Asked::kKeepsNearest ? lanes : lanes & reducer.wants_target(block, target);
            targets_[count] = target;
            if (!Asked::kKeepsNearest) wanted_[count] = wanted;
            count += wanted != 0;
        }
        count_ = count;
        for (size_t i = 0; Asked::kHasPenalties && panels_ && i < count; i++)
            penalties_[i] = screen_factor(reducer.penalty(targets_[i]) * penalty_unit_);
        for (size_t i = 0; Asked::kMutual && i < count; i++) refresh_target(i);
        if (index.has_boxes()) return;
        for (size_t i = 0; i < count; i++) rows_[i] = index.order[targets_[i]];
    }

    const std::unique_ptr<QueryPanels> panels_;  // null if the boxes' screen serves the leaves too
    double penalty_unit_ = 1, slope_unit_ = 1;
    std::vector<u32> open_;
    std::vector<i32> numbers_;

    // The targets of the last leaf that some query wants.
    size_t listed_leaf_ = SIZE_MAX, count_ = 0;
    u32 targets_[Index::kLeafRows], rows_[Index::kLeafRows];
    Lanes wanted_[Index::kLeafRows];
    float penalties_[Index::kLeafRows], target_screen_limits_[Index::kLeafRows];
    double target_limits_[Index::kLeafRows];
    Tile tiles_[2] = {};
};

}  // namespace gpukm::GPUKM_ISA
