// The cheapest assignment of rows to clusters of limited size, by successive shortest paths.
// gpukm/backends/numpy/transport.py is the twin, and describes the network.
//
// The edge a -> b holds the moves that a's rows could make to b. Sorting the arcs into edges takes
// time linear in their number, and uses all the threads. The searches that follow are sequential.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "graphs/moves.h"

namespace gpukm {

struct Arcs {
    const i32 *rows, *centers;
    const double* costs;
    size_t count;
};

class Transport {
   public:
    // `chosen` gets each of n rows' arc, and the k `prices` are overwritten at the end.
    Transport(const Threads& threads, const Arcs& arcs, u32* chosen, size_t n, double* prices,
              size_t k, i64 size_min, i64 size_max)
        : arcs_(arcs),
          chosen_(chosen),
          result_(prices),
          sink_(k),
          size_min_(size_min),
          size_max_(size_max),
          arcs_of_(threads, arcs.count, n, [&](size_t arc) { return arcs.rows[arc]; }),
          versions_(n),
          prices_(prices, prices + k),
          distances_(k + 1, kInfinity),
          steps_(k + 1),
          excess_(k + 1),
          quotas_(k),
          edges_(k),
          counts_(k) {
        prices_.push_back(0);
        const double row_arcs = double(arcs.count) / n;
        threads.for_each(n, 3 * row_arcs,
                         [&](size_t row) { chosen[row] = cheapest_arc(row), versions_[row] = 0; });
        first_members_ =
            Groups(threads, n, k, [&](size_t row) { return arcs.centers[chosen[row]]; });
        i64 misplaced = 0;
        excess_[sink_] = -i64(n);
        for (size_t node = 0; node < k; node++) {
            const i64 size = first_members_[node].size();
            quotas_[node] = prices[node] > 0   ? size_max
                            : prices[node] < 0 ? size_min
                                               : std::clamp(size, size_min, size_max);
            excess_[node] = size - quotas_[node];
            excess_[sink_] += quotas_[node], misplaced += std::abs(excess_[node]);
        }
        if (size_t(misplaced) < k / 4) return;  // the searches make the few edges that they reach
        threads.for_spans(k, 20.0 * arcs.count / k, [&](Span span) {
            std::vector<u32> counts(k);
            for (size_t node = span.first; node < span.end; node++) make_edges(node, counts);
        });
    }

    // Works for about `seconds`, and returns whether it has finished.
    bool run(double seconds) {
        using Clock = std::chrono::steady_clock;
        const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
        for (; source_ <= sink_; source_++) {
            while (excess_[source_] > 0) {
                augment(source_);
                if (excess_[source_] % 16 == 0 && Clock::now() > deadline) return false;
            }
        }
        for (size_t node = 0; node < sink_; node++) {
            const bool inside = size_min_ < quotas_[node] && quotas_[node] < size_max_;
            result_[node] = inside ? 0 : prices_[node] - prices_[sink_];
        }
        return true;
    }

   private:
    static constexpr double kTie = 0x1p-44;  // transport.TIE
    static constexpr u32 kNoArc = Moves::kNone.arc;

    // The numbers below `count`, grouped by key and ascending within a group.
    class Groups {
       public:
        Groups() = default;

        // Two counting sorts: by the keys' leading bits, and then within each such bucket.
        template <class Key>
        Groups(const Threads& threads, size_t count, size_t keys, Key key_of)
            : starts_(keys + 1), items_(count) {
            const int shift = std::bit_width((keys - 1) / Threads::kMostBuckets);
            const size_t buckets = ((keys - 1) >> shift) + 1;
            const std::vector<size_t> firsts = threads.distribute(
                count, buckets, 4, [&](size_t item) { return key_of(item) >> shift; },
                [&](size_t item, size_t place) { items_[place] = item; });
            threads.for_each(buckets, 4.0 * count / buckets, [&](size_t bucket) {
                const std::vector<u32> own(&items_[firsts[bucket]], &items_[firsts[bucket + 1]]);
                u32* const first = &starts_[bucket << shift];
                u32* const end = &starts_[std::min((bucket + 1) << shift, keys)];
                std::fill(first, end, 0), *first = firsts[bucket];
                for (const u32 item : own) starts_[key_of(item)]++;
                std::partial_sum(first, end, first);
                for (size_t i = own.size(); i--;) items_[--starts_[key_of(own[i])]] = own[i];
            });
            starts_[keys] = count;
        }

        std::span<const u32> operator[](size_t key) const {
            return {items_.data() + starts_[key], items_.data() + starts_[key + 1]};
        }

       private:
        Unset<u32> starts_, items_;
    };

    struct Edge {
        u32 target, arc;
        double cost;  // of its cheapest move; infinite if it has none
    };
    // A cluster's edges, in the order of their targets.
    struct Edges {
        bool made = false;
        std::vector<Edge> cheapest;
        std::vector<Moves> moves;
        Unset<Move> first_moves;

        // The place of the edge to `target`, which is added if there is none.
        GPUKM_INLINE size_t to(u32 target) {
            size_t place = 0;
            for (size_t left = cheapest.size(); left > 1; left -= left / 2)
                place += left / 2 * (cheapest[place + left / 2].target <= target);
            if (!cheapest.empty() && cheapest[place].target == target) return place;
            place += !cheapest.empty() && cheapest[place].target < target;
            cheapest.insert(cheapest.begin() + place, {target, kNoArc, kNoLimit});
            moves.emplace(moves.begin() + place);
            return place;
        }
    };
    struct Step {
        u32 before, arc;
    };
    // An entry of Dijkstra's queue. At equal distances, the nodes that lack a row come first.
    struct Reached {
        double distance;
        u64 order;  // the node, plus 2^32 unless it lacks a row

        bool operator<(const Reached& other) const {
            return distance > other.distance || (distance == other.distance && order > other.order);
        }
    };

    u32 cheapest_arc(size_t row) const {
        const double cost = arcs_.costs[row], price = prices_[arcs_.centers[row]];
        double least = cost + price - kTie * (cost + std::fabs(price));
        u32 cheapest = row;
        for (const u32 arc : arcs_of_[row]) {
            const double value = arcs_.costs[arc] + prices_[arcs_.centers[arc]];
            cheapest = value < least ? arc : cheapest;
            least = std::min(least, value);
        }
        return cheapest;
    }

    // Calls visit(target, arc, extra cost) for each move that a row could make.
    template <class Visit>
    GPUKM_INLINE void for_each_move(size_t row, Visit visit) const {
        const u32 own = chosen_[row];
        for (const u32 arc : arcs_of_[row]) {
            if (arcs_.centers[arc] != arcs_.centers[own])
                visit(arcs_.centers[arc], arc, arcs_.costs[arc] - arcs_.costs[own]);
        }
    }

    // `counts` has a zero for each cluster, and is left so.
    void make_edges(size_t node, std::vector<u32>& counts) {
        std::vector<u32> targets;
        for (const u32 row : first_members_[node])
            for_each_move(row, [&](u32 target, u32, double) {
                if (!counts[target]++) targets.push_back(target);
            });
        std::sort(targets.begin(), targets.end());
        u32 first = 0;
        for (const u32 target : targets) first += std::exchange(counts[target], first);
        Edges& edges = edges_[node] = {true, {}, {}, Unset<Move>(first)};
        Move* const moves = edges.first_moves.data();
        for (const u32 row : first_members_[node])
            for_each_move(row, [&](u32 target, u32 arc, double cost) {
                moves[counts[target]++] = {cost, arc, 0};
            });
        edges.cheapest.reserve(targets.size()), edges.moves.reserve(targets.size());
        first = 0;
        for (const u32 target : targets) {
            edges.moves.emplace_back(std::span(moves + first, moves + counts[target]));
            edges.cheapest.push_back({target, moves[first].arc, moves[first].cost});
            first = std::exchange(counts[target], 0);
        }
    }

    Edges& edges_of(size_t node) {
        if (!edges_[node].made) make_edges(node, counts_);
        return edges_[node];
    }

    void move_row(size_t start, size_t end, u32 by) {
        Edges &old_edges = edges_of(start), &new_edges = edges_of(end);
        const size_t row = arcs_.rows[by];
        const u32 version = ++versions_[row];
        const auto is_void = [&](const Move& move) {
            return move.version != versions_[arcs_.rows[move.arc]];
        };
        for_each_move(row, [&](u32 target, u32 arc, double) {
            const size_t place = old_edges.to(target);
            if (old_edges.cheapest[place].arc != arc) return;
            const Move next = old_edges.moves[place].cheapest(is_void);
            old_edges.cheapest[place] = {target, next.arc, next.cost};
        });
        chosen_[row] = by;
        for_each_move(row, [&](u32 target, u32 arc, double cost) {
            const size_t place = new_edges.to(target);
            const Move move{cost, arc, version};
            new_edges.moves[place].add(move, is_void);
            if (Edge& edge = new_edges.cheapest[place]; Move{edge.cost, edge.arc, 0} < move)
                edge = {target, arc, cost};
        });
    }

    // Dijkstra's search for the nearest node that lacks a row.
    u32 search(u32 source) {
        double limit = kInfinity;  // the distance of such a node, past which nothing matters
        queue_.clear(), settled_.clear();
        reached_.assign(1, source);
        distances_[source] = 0;
        for (u32 node = source;;) {
            if (excess_[node] < 0) return node;
            settled_.push_back(node);
            const double own_distance = distances_[node], own_price = prices_[node];
            const auto relax = [&](u32 target, double cost, u32 arc) {
                const double distance =
                    own_distance + std::max(cost + (prices_[target] - own_price), 0.0);
                if (!((distance < distances_[target]) & (distance <= limit))) return;
                if (std::exchange(distances_[target], distance) == kInfinity)
                    reached_.push_back(target);
                steps_[target] = {node, arc};
                if (excess_[target] < 0) limit = distance;
                queue_.push_back({distance, u64{excess_[target] >= 0} << 32 | target});
                std::push_heap(queue_.begin(), queue_.end());
            };
            if (node == sink_) {
                for (u32 target = 0; target < sink_; target++)
                    if (quotas_[target] > size_min_) relax(target, 0, kNoArc);
            } else {
                if (quotas_[node] < size_max_) relax(sink_, 0, kNoArc);
                for (const Edge& edge : edges_of(node).cheapest)
                    relax(edge.target, edge.cost, edge.arc);
            }
            node = take_nearest();
        }
    }

    u32 take_nearest() {
        while (!queue_.empty()) {
            std::pop_heap(queue_.begin(), queue_.end());
            const Reached next = queue_.back();
            queue_.pop_back();
            if (next.distance == distances_[u32(next.order)]) return next.order;
        }
        throw std::invalid_argument("no assignment within the limits has a finite cost");
    }

    void augment(u32 source) {
        u32 node = search(source);
        for (const u32 each : settled_) prices_[each] += distances_[node] - distances_[each];
        for (const u32 each : reached_) distances_[each] = kInfinity;
        excess_[source]--, excess_[node]++;
        for (; node != source; node = steps_[node].before) {
            const auto [before, arc] = steps_[node];
            if (node == sink_) {
                quotas_[before]++;
            } else if (before == sink_) {
                quotas_[node]--;
            } else {
                move_row(before, node, arc);
            }
        }
    }

    const Arcs arcs_;
    u32* const chosen_;
    double* const result_;
    const u32 sink_;
    const i64 size_min_, size_max_;
    const Groups arcs_of_;       // by row
    Groups first_members_;       // by cluster: its rows, until its edges are made
    const Unset<u32> versions_;  // by row
    u32 source_ = 0;

    // Indexed by node.
    std::vector<double> prices_, distances_;
    std::vector<Step> steps_;
    std::vector<i64> excess_, quotas_;
    std::vector<Edges> edges_;

    // Scratch memory.
    std::vector<u32> counts_, reached_, settled_;
    std::vector<Reached> queue_;
};

}  // namespace gpukm
