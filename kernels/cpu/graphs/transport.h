// The cheapest assignment of rows to clusters of limited size, by successive shortest paths.
// gpukm/backends/numpy/transport.py is the twin, and describes the network.
//
// The edge a -> b is a heap of the arcs by which a's rows could move to b. A cluster's edges are
// made when a search first reaches it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "common/base.h"
#include "graphs/pairing_heaps.h"

namespace gpukm {

struct Arcs {
    const i32 *rows, *centers;
    const double* costs;
    size_t count;
};

class Transport {
   public:
    // `chosen` gets each of n rows' arc, and the k `prices` are overwritten at the end.
    Transport(const Arcs& arcs, u32* chosen, size_t n, double* prices, size_t k, i64 size_min,
              i64 size_max)
        : arcs_(arcs),
          chosen_(chosen),
          result_(prices),
          sink_(k),
          size_min_(size_min),
          size_max_(size_max),
          arcs_of_(arcs.count, n, [&](size_t arc) { return arcs.rows[arc]; }),
          heaps_(arcs.count),
          prices_(prices, prices + k),
          distances_(k + 1, kInfinity),
          steps_(k + 1),
          excess_(k + 1),
          quotas_(k),
          edges_(k),
          heap_to_(k, PairingHeaps::kEmpty) {
        prices_.push_back(0);
        for (size_t row = 0; row < n; row++) chosen[row] = cheapest_arc(row);
        first_members_ = Groups(n, k, [&](size_t row) { return arcs.centers[chosen[row]]; });
        excess_[sink_] = -i64(n);
        for (size_t node = 0; node < k; node++) {
            const i64 size = first_members_[node].size();
            quotas_[node] = prices[node] > 0   ? size_max
                            : prices[node] < 0 ? size_min
                                               : std::clamp(size, size_min, size_max);
            excess_[node] = size - quotas_[node];
            excess_[sink_] += quotas_[node];
        }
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
    static constexpr u32 kNoArc = PairingHeaps::kEmpty;

    // The numbers below `count`, grouped by key and ascending within a group.
    class Groups {
       public:
        Groups() = default;

        template <class Key>
        Groups(size_t count, size_t keys, Key key_of) : starts_(keys + 1), items_(count) {
            for (size_t item = 0; item < count; item++) starts_[key_of(item)]++;
            std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
            for (size_t item = count; item--;) items_[--starts_[key_of(item)]] = item;
        }

        std::span<const u32> operator[](size_t key) const {
            return {items_.data() + starts_[key], items_.data() + starts_[key + 1]};
        }

       private:
        std::vector<u32> starts_, items_;
    };

    struct Edge {
        u32 target, heap;
        double cost;  // of the heap's cheapest arc; infinite if it is empty
    };
    struct Edges {
        bool made = false;
        std::vector<Edge> by_target;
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

    std::vector<Edge>& edges_of(size_t node) {
        std::vector<Edge>& edges = edges_[node].by_target;
        if (std::exchange(edges_[node].made, true)) return edges;
        targets_.clear();
        for (const u32 row : first_members_[node]) {
            for_each_move(row, [&](u32 target, u32 arc, double cost) {
                if (heap_to_[target] == kNoArc) targets_.push_back(target);
                heap_to_[target] = heaps_.insert(heap_to_[target], arc, cost);
            });
        }
        std::sort(targets_.begin(), targets_.end());
        edges.reserve(targets_.size());
        for (const u32 target : targets_) {
            const u32 heap = std::exchange(heap_to_[target], kNoArc);
            edges.push_back({target, heap, heaps_.key(heap)});
        }
        return edges;
    }

    static Edge& edge_to(std::vector<Edge>& edges, u32 target) {
        const auto at = std::partition_point(
            edges.begin(), edges.end(), [=](const Edge& edge) { return edge.target < target; });
        if (at != edges.end() && at->target == target) return *at;
        return *edges.insert(at, {target, kNoArc, kInfinity});
    }

    void move_row(size_t start, size_t end, u32 by) {
        std::vector<Edge>&old_edges = edges_of(start), &new_edges = edges_of(end);
        const size_t row = arcs_.rows[by];
        for_each_move(row, [&](u32 target, u32 arc, double) {
            Edge& edge = edge_to(old_edges, target);
            edge.heap = heaps_.remove(edge.heap, arc);
            edge.cost = edge.heap == kNoArc ? kInfinity : heaps_.key(edge.heap);
        });
        chosen_[row] = by;
        for_each_move(row, [&](u32 target, u32 arc, double cost) {
            Edge& edge = edge_to(new_edges, target);
            edge.heap = heaps_.insert(edge.heap, arc, cost);
            edge.cost = heaps_.key(edge.heap);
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
                for (const Edge& edge : edges_of(node)) relax(edge.target, edge.cost, edge.heap);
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
    const Groups arcs_of_;  // by row
    Groups first_members_;  // by cluster: its rows, until its edges are made
    PairingHeaps heaps_;
    u32 source_ = 0;

    // Indexed by node.
    std::vector<double> prices_, distances_;
    std::vector<Step> steps_;
    std::vector<i64> excess_, quotas_;
    std::vector<Edges> edges_;

    // Scratch memory.
    std::vector<u32> heap_to_, targets_, reached_, settled_;
    std::vector<Reached> queue_;
};

}  // namespace gpukm
