// The search of an index's tree by blocks of queries. A query is an index into the search's list
// of them, and a target is a position in the index.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/screens.h"
#include "common/search.h"
#include "common/simd.h"
#include "common/tile.h"
#include "neighbors/cells.h"
#include "neighbors/index.h"
#include "neighbors/query_block.h"
#include "neighbors/screen_boxes.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

// A reducer with the hooks for a tree. Threads share it, each with its own queries.
struct IndexReducer : Reducer {
    static constexpr bool kHasScratch = false;  // if true, each thread takes a copy

    // A value that the query's block caches, so that the next two can test all its lanes at once.
    i32 label(size_t) const { return 0; }
    Lanes wants_node(const QueryBlock&, size_t) const { return kAllLanes; }
    Lanes wants_target(const QueryBlock&, u32) const { return kAllLanes; }

    double node_penalty(size_t) const { return 0; }  // at most that of any of its targets

    // If true, a node wholly within the limit gets one `found_node`, instead of a `found` per row.
    bool takes_nodes() const { return false; }
    void found_node(size_t, size_t) {}

    // If true, `found_lanes(block, target, lanes, distances)` replaces `found`, and lowers the
    // block's limits itself. Only for a k-d tree, whose batch is one block and whose bounds are
    // exact.
    static constexpr bool kTakesLanes = false;
};

struct QueryList {
    const Rows* others;  // null if the queries are the index's own
    const i32* numbers;  // rows of `others`, or ascending positions
    size_t size;
};

template <class Asked>
class IndexSearch {
   public:
    IndexSearch(const Index& index, const QueryList& list, Asked& reducer)
        : index_(index),
          nodes_(index.tree.nodes),
          list_(list),
          reducer_(reducer),
          panels_(index.query_panels(list.others)),
          boxes_(index.box_screen(list.others)),
          scanned_rows_(panels_ ? kLeastScanned : 0) {}

    // Returns how many targets its blocks have screened.
    size_t run(Span span) {
        const size_t step = (panels_ ? panels_->most_panels : 1) * kTileLanes;
        for (size_t first = span.first; first < span.end; first += step) {
            const Span batch{first, std::min(span.end, first + step)};
            reducer_.begin(batch);
            open_.resize(batch.end - first);
            std::iota(open_.begin(), open_.end(), first);
            pack();
            middle_ = list_.others ? 0 : list_.numbers[(first + batch.end) / 2];
            if (boxes_) {
                homeless_ = kAllLanes;
                visit_homes(0, blocks_[0].open & blocks_[0].reaching(kNoLimit));
                descend(0, blocks_[0].open);
            } else {
                sweep(0);
            }
            reducer_.finish(batch);
        }
        return screened_;
    }

   private:
    // A float32 screen goes through so many rows sooner than their boxes would rule some out.
    static constexpr size_t kLeastScanned = 96;

    // The view that `search_tile` needs.
    struct Pairs {
        IndexSearch& search;
        Asked& reducer;
        QueryBlock& block;
        const u32* targets;

        size_t query(size_t, size_t lane) const { return block.queries[lane]; }
        u32 target(size_t r, size_t) const { return targets[r]; }
        double limit(size_t, size_t lane) const { return block.limits[lane]; }
        void refresh(size_t, size_t lane) { search.refresh(block, lane); }

        GPUKM_INLINE Lanes wanted(size_t r) const {
            return block.open & reducer.wants_target(block, targets[r]);
        }
        GPUKM_INLINE Lanes within(size_t r, const double* lower) const {
            return lanes_reached(block, lower, reducer.penalty(targets[r]));
        }
        GPUKM_INLINE Floats excess(size_t r, const float* lower, size_t lane) const {
            const Floats excess = load(lower + lane) - load(block.screen_limits + lane);
            if (!Asked::kHasPenalties) return excess;
            const float penalty = screen_factor(reducer.penalty(targets[r]) * search.penalty_unit_);
            return multiply_add(load(block.screen_slopes + lane), broadcast(penalty), excess);
        }
    };

    static GPUKM_INLINE Lanes lanes_reached(const QueryBlock& block, const double* lower,
                                            double penalty) {
        const auto penalized = [&](size_t lane) {
            if (!Asked::kHasPenalties) return load(lower + lane);
            return multiply_add(load(block.slopes + lane), broadcast(penalty), load(lower + lane));
        };
        return lanes_at_most<double>(penalized, each_of(block.limits));
    }

    // Puts the queries of `open_` into as few blocks as hold them.
    void pack() {
        blocks_.assign((open_.size() + kTileLanes - 1) / kTileLanes, QueryBlock{});
        if (open_.empty()) return;
        numbers_.resize(open_.size());
        for (size_t i = 0; i < open_.size(); i++) numbers_[i] = list_.numbers[open_[i]];
        if (boxes_) screens_ = &boxes_->prepare(numbers_);
        if (panels_) screens_ = &panels_->prepare(numbers_);
        penalty_unit_ = reducer_.penalty_unit(screens_->unit);
        for (size_t i = 0; i < open_.size(); i++) {
            QueryBlock& block = blocks_[i / kTileLanes];
            block.panel = i / kTileLanes;
            block.queries[i % kTileLanes] = block.last_query = open_[i];
            block.open |= Lanes{1} << i % kTileLanes;
            refresh(block, i % kTileLanes);
        }
    }

    GPUKM_INLINE void refresh(QueryBlock& block, size_t lane) {
        const size_t query = block.queries[lane];
        const double limit = block.limits[lane] = reducer_.limit(query);
        block.labels[lane] = reducer_.label(query);
        block.open &= ~(Lanes{limit < 0} << lane);
        if (Asked::kHasPenalties) block.slopes[lane] = reducer_.slope(query);
        if (!panels_) return;
        block.screen_limits[lane] = screen_limit(limit, screens_->unit);
        if (Asked::kHasPenalties)
            block.screen_slopes[lane] =
                screen_factor(block.slopes[lane] * (screens_->unit / penalty_unit_));
    }

    bool is_leaf(size_t node) const {
        return !nodes_[node].right || nodes_[node].end - nodes_[node].first <= scanned_rows_;
    }

    // Takes each of these queries straight to its nearest leaf, its *home*, to give it a limit.
    void visit_homes(size_t node, Lanes lanes) {
        if (!lanes) return;
        if (is_leaf(node)) {
            for (Lanes left = lanes; left; left &= left - 1) homes_[std::countr_zero(left)] = node;
            homeless_ &= ~lanes;
            return scan(blocks_[0], node, lanes & blocks_[0].open);
        }
        alignas(kCacheLine) double left[kTileLanes], right[kTileLanes];
        boxes_->nearest_corner(node + 1, lanes, left);
        boxes_->nearest_corner(nodes_[node].right, lanes, right);
        const Lanes to_left = lanes_at_most<double>(each_of(+left), each_of(+right));
        visit_homes(node + 1, lanes & to_left);
        visit_homes(nodes_[node].right, lanes & ~to_left);
    }

    // The k-d tree's traversal. The block first enters the child that most queries are nearer to.
    void descend(size_t node, Lanes lanes) {
        if (is_leaf(node)) {
            lanes &= homeless_ |
                     true_lanes([&](size_t lane) { return load(homes_ + lane) != i32(node); });
            if (lanes) scan(blocks_[0], node, lanes);
            return;
        }
        const size_t children[2] = {node + 1, nodes_[node].right};
        alignas(kCacheLine) double bounds[2][kTileLanes];
        for (const size_t i : {0, 1}) boxes_->nearest_corner(children[i], lanes, bounds[i]);
        const Lanes to_left =
            lanes & lanes_at_most<double>(each_of(+bounds[0]), each_of(+bounds[1]));
        const bool first = 2 * std::popcount(to_left) < std::popcount(lanes);
        // A query with no limit yet would prune nothing in the far child, so it waits for its own.
        const Lanes later = lanes & (first ? to_left : ~to_left) & blocks_[0].reaching(kNoLimit);
        enter(children[first], lanes & ~later, bounds[first]);
        enter(children[!first], lanes, bounds[!first]);
        if (later) enter(children[first], later, bounds[first]);
    }

    GPUKM_INLINE void enter(size_t node, Lanes lanes, const double* bounds) {
        QueryBlock& block = blocks_[0];
        lanes &= block.open & lanes_reached(block, bounds, reducer_.node_penalty(node));
        if (lanes) lanes &= reducer_.wants_node(block, node);
        if (lanes && reducer_.takes_nodes()) lanes &= ~take_whole(node, lanes);
        if (lanes) descend(node, lanes);
    }

    Lanes take_whole(size_t node, Lanes lanes) {
        QueryBlock& block = blocks_[0];
        alignas(kCacheLine) double farthest[kTileLanes];
        boxes_->farthest_corner(node, lanes, farthest);
        lanes &= lanes_at_most<double>(each_of(+farthest), each_of(+block.limits));
        for (Lanes left = lanes; left; left &= left - 1) {
            reducer_.found_node(block.queries[std::countr_zero(left)], node);
            refresh(block, std::countr_zero(left));
        }
        return lanes;
    }

    // The traversal of cells. It starts near the queries themselves, to get small limits early.
    void sweep(size_t node) {
        const size_t right = nodes_[node].right;
        for (QueryBlock& block : blocks_) {
            if (!block.open || !(block.open & reducer_.wants_node(block, node))) continue;
            if (right) {
                const bool right_first = middle_ >= nodes_[right].first;
                sweep(right_first ? right : node + 1);
                return sweep(right_first ? node + 1 : right);
            }
            const Lanes lanes = reaching(block, index_.cells[node]);
            // Other queries' results may have changed these limits and labels.
            for (Lanes left = Asked::kHasScratch ? 0 : lanes; left; left &= left - 1)
                refresh(block, std::countr_zero(left));
            if (lanes) scan(block, node, lanes);
        }
        if (!right) drop_answered();
    }

    Lanes reaching(const QueryBlock& block, const Cell& cell) {
        if (cell.radius == kNoLimit || cell.end - cell.first <= kTileRows) return block.open;
        const u32 pivot = index_.screened_row(cell.pivot);
        screens_->bound(screens_->coarsest, {&pivot, 1, block.panel}, tile_);
        alignas(kCacheLine) double lower[kTileLanes];
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<double>)
            store(lower + lane, load_doubles(&tile_.lower[0][lane]) * (1 / screens_->unit));
        return block.open & cell.reached_by(block, lower, index_.manhattan);
    }

    void drop_answered() {
        size_t count = 0;
        for (const QueryBlock& block : blocks_) count += std::popcount(block.open);
        if (count + kTileLanes > blocks_.size() * kTileLanes) return;
        open_.clear();
        for (const QueryBlock& block : blocks_)
            for (Lanes left = block.open; left; left &= left - 1)
                open_.push_back(block.queries[std::countr_zero(left)]);
        pack();
    }

    void scan(QueryBlock& block, size_t leaf, Lanes lanes) {
        size_t count = 0;
        for (u32 target = nodes_[leaf].first; target < nodes_[leaf].end; target++) {
            targets_[count] = target;
            wanted_[count] = lanes & reducer_.wants_target(block, target);
            count += wanted_[count] != 0;
        }
        screened_ += count;
        for (size_t i = 0; !index_.is_by_position() && i < count; i++)
            rows_[i] = index_.order[targets_[i]];
        const u32* rows = index_.is_by_position() ? targets_ : rows_;
        for (size_t first = 0; first < count && lanes & block.open; first += kTileRows) {
            Lanes wanted[kTileRows];
            for (size_t r = 0; r < kTileRows; r++) wanted[r] = wanted_[first + r] & block.open;
            const TilePlace at{rows + first, count - first, block.panel};
            Pairs pairs{*this, reducer_, block, targets_ + first};
            if constexpr (Asked::kTakesLanes)
                give_lanes(at, wanted, pairs);
            else
                search_tile(*screens_, at, wanted, tile_, false, pairs);
        }
    }

    GPUKM_INLINE void give_lanes(const TilePlace& at, const Lanes* wanted, const Pairs& pairs) {
        PreciseTile tile;
        screens_->bound_precisely(at, wanted, tile);
        for (size_t r = 0; r < at.height(); r++)
            if (const Lanes lanes = wanted[r] & pairs.within(r, tile.lower[r]))
                reducer_.found_lanes(pairs.block, pairs.targets[r], lanes, tile.lower[r]);
    }

    const Index& index_;
    const std::vector<Node>& nodes_;
    const QueryList list_;
    Asked& reducer_;
    const std::unique_ptr<QueryPanels> panels_;  // null if the boxes' screen serves the leaves too
    const std::unique_ptr<BoxScreen> boxes_;
    const size_t scanned_rows_;
    Screens* screens_ = nullptr;
    double penalty_unit_ = 1;
    Buffer<QueryBlock> blocks_;
    std::vector<u32> open_;
    std::vector<i32> numbers_;
    u32 middle_ = 0;  // the position of the batch's middle query
    i32 homes_[kTileLanes] = {};
    Lanes homeless_ = kAllLanes;
    size_t screened_ = 0;
    u32 targets_[Index::kLeafRows], rows_[Index::kLeafRows];
    Lanes wanted_[Index::kLeafRows + kTileRows] = {};
    Tile tile_ = {};
};

// A reducer with its queries. Each thread runs spans of those.
class Task {
   public:
    explicit Task(size_t size) : size(size) {}
    virtual ~Task() = default;
    virtual size_t run(Span span) = 0;

    const size_t size;
};

template <class Asked>
class TaskOf final : public Task {
   public:
    TaskOf(const Index& index, const QueryList& list, Asked reducer)
        : Task(list.size), index_(index), list_(list), reducer_(std::move(reducer)) {}

    size_t run(Span span) override {
        std::conditional_t<Asked::kHasScratch, Asked, Asked&> reducer = reducer_;
        return IndexSearch<Asked>(index_, list_, reducer).run(span);
    }

   private:
    const Index& index_;
    const QueryList list_;
    Asked reducer_;
};

}  // namespace gpukm::GPUKM_ISA
