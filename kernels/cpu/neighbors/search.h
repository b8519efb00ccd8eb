// The tree traversal that all neighbour searches share. A `Question` says what a search collects.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <memory>
#include <numeric>
#include <type_traits>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "neighbors/cells.h"
#include "neighbors/index.h"
#include "neighbors/packet.h"
#include "neighbors/screen_boxes.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

// A search derives from this, and overrides what it needs. `query` is an index into its list of
// queries, and `target` a position in the index. Threads share it, each with its own queries. It
// must define:
//   limit(query)                     the greatest distance still of interest, or kAnswered
//   found(query, target, distance)   called for a pair within that limit
// A query's *tag* is a value that its packet caches, so that `wants_node` and `wants_target` can
// test all the lanes at once.
struct Question {
    static constexpr double kAnswered = -1;
    static constexpr bool kHasScratch = false;  // if true, each thread takes a copy

    i32 tag(size_t) { return 0; }
    Lanes wants_node(const Packet&, size_t) { return kAllLanes; }
    Lanes wants_target(const Packet&, u32) { return kAllLanes; }
    bool wants_pair(size_t, u32, double /* a lower bound */) { return true; }

    // If true, a node wholly within the limit gets one `found_node`, instead of a `found` per row.
    bool takes_nodes() const { return false; }
    void found_node(size_t, size_t) {}

    // Called before and after each batch of consecutive queries.
    void begin(Span) {}
    void finish(Span) {}
};

struct QueryList {
    const Rows* others;  // null if the queries are the index's own
    const i32* numbers;  // rows of `others`, or ascending positions
    size_t size;
};

template <class Asked>
class Search {
   public:
    Search(const Index& index, const QueryList& list, Asked& question)
        : index_(index),
          nodes_(index.tree.nodes),
          list_(list),
          question_(question),
          screen_(index.screen(list.others)),
          boxes_(index.kind == kFewColumns ? static_cast<BoxScreen*>(screen_.get()) : nullptr) {}

    // Returns how many rows its packets have screened.
    size_t run(Span span) {
        const size_t step = screen_->most_packets * kPacketLanes;
        for (size_t first = span.first; first < span.end; first += step) {
            const Span batch{first, std::min(span.end, first + step)};
            question_.begin(batch);
            open_.resize(batch.end - first);
            std::iota(open_.begin(), open_.end(), first);
            pack();
            home_ = list_.others ? 0 : list_.numbers[first];
            if (boxes_)
                descend(0, packets_[0].open);
            else
                sweep(0);
            question_.finish(batch);
        }
        return screened_;
    }

   private:
    // Puts the queries of `open_` into as few packets as hold them.
    void pack() {
        packets_.assign((open_.size() + kPacketLanes - 1) / kPacketLanes, Packet{});
        numbers_.resize(open_.size());
        for (size_t i = 0; i < open_.size(); i++) {
            Packet& packet = packets_[i / kPacketLanes];
            packet.number = i / kPacketLanes;
            packet.queries[i % kPacketLanes] = packet.last_query = open_[i];
            packet.open |= Lanes{1} << i % kPacketLanes;
            numbers_[i] = list_.numbers[open_[i]];
            refresh(packet, i % kPacketLanes);
        }
        if (!open_.empty()) screen_->prepare(numbers_);
    }

    GPUKM_INLINE void refresh(Packet& packet, size_t lane) {
        const double limit = packet.limits[lane] = question_.limit(packet.queries[lane]);
        packet.tags[lane] = question_.tag(packet.queries[lane]);
        packet.open &= ~(Lanes{limit < 0} << lane);
        if (!boxes_)
            packet.screen_limits[lane] =
                std::min<double>(limit * screen_->unit * (1 + kRoundingSlack), FLT_MAX);
    }

    // The k-d tree's traversal. The packet first enters the child that most queries are nearer to.
    void descend(size_t node, Lanes lanes) {
        const size_t children[2] = {node + 1, nodes_[node].right};
        if (!children[1]) return scan(packets_[0], node, lanes);
        alignas(kCacheLine) double bounds[2][kPacketLanes];
        for (const size_t i : {0, 1}) boxes_->nearest_corner(children[i], lanes, bounds[i]);
        const Lanes to_left = lanes & lanes_at_most(bounds[0], bounds[1]);
        const bool first = 2 * std::popcount(to_left) < std::popcount(lanes);
        // A query with no limit yet would prune nothing in the far child, so it waits for its own.
        const Lanes later =
            lanes & (first ? to_left : ~to_left) & lanes_reaching(packets_[0], kNoLimit);
        enter(children[first], lanes & ~later, bounds[first]);
        enter(children[!first], lanes, bounds[!first]);
        if (later) enter(children[first], later, bounds[first]);
    }

    GPUKM_INLINE void enter(size_t node, Lanes lanes, const double* bounds) {
        Packet& packet = packets_[0];
        lanes &= packet.open & lanes_at_most(bounds, packet.limits);
        if (lanes) lanes &= question_.wants_node(packet, node);
        if (lanes && question_.takes_nodes()) lanes &= ~take_whole(node, lanes);
        if (lanes) descend(node, lanes);
    }

    Lanes take_whole(size_t node, Lanes lanes) {
        Packet& packet = packets_[0];
        alignas(kCacheLine) double farthest[kPacketLanes];
        boxes_->farthest_corner(node, lanes, farthest);
        lanes &= lanes_at_most(farthest, packet.limits);
        for (Lanes left = lanes; left; left &= left - 1) {
            question_.found_node(packet.queries[std::countr_zero(left)], node);
            refresh(packet, std::countr_zero(left));
        }
        return lanes;
    }

    // The traversal of cells. It starts near the queries themselves, as rows often come sorted.
    void sweep(size_t node) {
        const size_t right = nodes_[node].right;
        for (Packet& packet : packets_) {
            if (!packet.open || !(packet.open & question_.wants_node(packet, node))) continue;
            if (right) {
                const bool right_first = home_ >= nodes_[right].first;
                sweep(right_first ? right : node + 1);
                return sweep(right_first ? node + 1 : right);
            }
            const Lanes lanes = reaching(packet, index_.cells[node]);
            // Other queries' results may have changed these limits and tags.
            for (Lanes left = lanes; left; left &= left - 1)
                refresh(packet, std::countr_zero(left));
            if (lanes) scan(packet, node, lanes);
        }
        if (!right) drop_answered();
    }

    Lanes reaching(const Packet& packet, const Cell& cell) {
        if (cell.radius == kNoLimit || cell.end - cell.first <= kTileRows) return packet.open;
        alignas(kCacheLine) double lower[kPacketLanes];
        screen_->bound_row(packet, cell.pivot, lower);
        return packet.open & cell.reached_by(packet, lower, index_.manhattan);
    }

    void drop_answered() {
        size_t count = 0;
        for (const Packet& packet : packets_) count += std::popcount(packet.open);
        if (count + kPacketLanes > packets_.size() * kPacketLanes) return;
        open_.clear();
        for (const Packet& packet : packets_)
            for (Lanes left = packet.open; left; left &= left - 1)
                open_.push_back(packet.queries[std::countr_zero(left)]);
        pack();
    }

    void scan(Packet& packet, size_t leaf, Lanes lanes) {
        size_t count = 0;
        for (u32 target = nodes_[leaf].first; target < nodes_[leaf].end; target++) {
            targets_[count] = target;
            wanted_[count] = lanes & question_.wants_target(packet, target);
            count += wanted_[count] != 0;
        }
        screened_ += count;
        for (size_t first = 0; first < count && lanes & packet.open; first += kTileRows) {
            for (size_t r = 0; r < kTileRows; r++)
                hits_.lanes[r] = wanted_[first + r] & packet.open;
            screen_->screen(packet, targets_ + first, count - first, hits_);
            for (size_t r = 0; r < std::min(kTileRows, count - first); r++)
                if (hits_.lanes[r]) decide(packet, targets_[first + r], r);
        }
    }

    // Rechecks a target's hits. Limits and tags may have changed since it was screened.
    GPUKM_INLINE void decide(Packet& packet, u32 target, size_t r) {
        Lanes left = hits_.lanes[r] & packet.open & lanes_at_most(hits_.lower[r], packet.limits);
        if (left) left &= question_.wants_target(packet, target);
        for (; left; left &= left - 1) {
            const size_t lane = std::countr_zero(left), query = packet.queries[lane];
            double distance = hits_.lower[r][lane];
            if (question_.wants_pair(query, target, distance)) {
                if (!screen_->is_exact) distance = screen_->distance(packet, lane, target);
                if (distance <= packet.limits[lane]) question_.found(query, target, distance);
            }
            refresh(packet, lane);
        }
    }

    const Index& index_;
    const std::vector<Node>& nodes_;
    const QueryList list_;
    Asked& question_;
    const std::unique_ptr<PacketScreen> screen_;
    BoxScreen* const boxes_;
    Buffer<Packet> packets_;
    std::vector<u32> open_;
    std::vector<i32> numbers_;
    u32 home_ = 0;
    size_t screened_ = 0;
    u32 targets_[Index::kLeafRows];
    Lanes wanted_[Index::kLeafRows + kTileRows] = {};
    Hits hits_ = {};
};

// A question with its queries. Each thread runs spans of those.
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
    template <class... Arguments>
    TaskOf(const Index& index, const QueryList& list, Arguments... arguments)
        : Task(list.size), index_(index), list_(list), question_(index, list, arguments...) {}

    size_t run(Span span) override {
        std::conditional_t<Asked::kHasScratch, Asked, Asked&> question = question_;
        return Search<Asked>(index_, list_, question).run(span);
    }

   private:
    const Index& index_;
    const QueryList list_;
    Asked question_;
};

}  // namespace gpukm::GPUKM_ISA
