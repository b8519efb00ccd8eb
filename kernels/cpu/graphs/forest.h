// The components of Borůvka's algorithm, between its searches.
// gpukm/backends/numpy/graphs/forest.py is the twin, and describes the steps.
#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "common/base.h"
#include "common/threads.h"
#include "common/union_find.h"

namespace gpukm {

// Python's arrays. All but the last two are indexed by position.
struct ForestArrays {
    size_t n, listed;
    const i32* order;
    const double* cores;
    double* weights;  // [position][slot]: given as the distances to the nearest rows
    i32* targets;     // [position][slot]: given as those rows, or -1; then their positions
    i32* components;
    i32* edges;
    double* edge_weights;
};

class Forest : public ForestArrays {
   public:
    size_t count;  // of the components

    Forest(const Threads& threads, const ForestArrays& arrays)
        : ForestArrays(arrays), count(n), positions_(n), unlisted_(n), lightest_(n), lengths_(n) {
        threads.for_each(n, 5, [&](size_t position) {
            require(size_t(order[position]) < n, "a position has no row");
            positions_[order[position]] = components[position] = position;
        });
        threads.for_each(n, 5.0 * listed, [&](size_t position) { list_edges(position); });
    }

    // Writes each component's lightest listed weight, and returns the number of `queries`.
    size_t unsettled(const Threads& threads, double* ceilings, i32* queries) {
        const Unset<i32> sizes(count);
        threads.for_each(count, 2,
                         [&](size_t each) { ceilings[each] = kNoLimit, sizes[each] = 0; });
        u64 most = 0;  // the greatest size in the high half, and its component inverted in the low
        threads.for_spans(n, 10, [&](Span span) {
            u64 own_most = 0;
            for (size_t position = span.first; position < span.end;) {
                const i32 component = components[position], first = position;
                double least = kNoLimit;
                for (; position < span.end && components[position] == component; position++)
                    least = std::min(least, lightest_listed(position));
                lower_shared(ceilings[component], least);
                const u64 size =
                    __atomic_add_fetch(&sizes[component], position - first, __ATOMIC_RELAXED);
                own_most = std::max(own_most, size << 32 | u32(~component));
            }
            for (u64 seen = load_shared(most); own_most > seen;)
                if (replace_shared(most, seen, own_most)) break;
        });
        largest_ = ~u32(most), waits_ = false;
        const auto is_open = [&](size_t position) {
            return unlisted_[position] <= ceilings[components[position]];
        };
        return threads.count_off(
            n, 4, [&](size_t at) { return is_open(at) & (components[at] != largest_); },
            [&](size_t position, size_t rank) {
                if (!is_open(position)) return;
                if (components[position] != largest_)
                    queries[rank] = position;
                else if (!load_shared(waits_))
                    store_shared(waits_, true);
            });
    }

    void join(const Threads& threads, std::span<const i32> queries, const double* ceilings,
              const i32* reached) {
        const Unset<u64> keys(count);
        threads.for_each(count, 1, [&](size_t each) { keys[each] = kNoEdge; });
        const auto offer = [&](size_t position, i32 row) {
            const auto [lower, higher] = std::minmax(order[position], row);
            lower_shared(keys[components[position]], u64(lower) << 32 | higher);
        };
        threads.for_each(queries.size(), 5, [&](size_t i) {
            const size_t position = queries[i];
            require(position < n && reached[i] < i64(n), "an edge has no row");
            unlisted_[position] = std::max(unlisted_[position], ceilings[components[position]]);
            if (reached[i] >= 0) offer(position, reached[i]);
        });
        threads.for_each(n, 4, [&](size_t position) {
            if (lengths_[position] && lightest_[position].weight == ceilings[components[position]])
                offer(position, order[lightest_[position].target]);
        });
        if (waits_) keys[largest_] = kNoEdge;
        merge(threads, keys.data(), ceilings);
    }

   private:
    static constexpr u64 kNoEdge = UINT64_MAX;  // otherwise an edge's key is its two rows

    struct Edge {
        double weight;
        i32 target;
    };

    void list_edges(size_t position) {
        double* const own_weights = weights + position * listed;
        i32* const own_targets = targets + position * listed;
        unlisted_[position] = std::max(cores[position], own_weights[listed - 1]);
        size_t length = 0;
        for (size_t slot = 0; slot < listed; slot++) {
            if (size_t(own_targets[slot]) >= n) continue;
            const i32 target = own_targets[length] = positions_[own_targets[slot]];
            own_weights[length++] = std::max({own_weights[slot], cores[position], cores[target]});
        }
        lengths_[position] = length, lightest_[position].target = position;
    }

    // The weight of the lightest listed edge that leaves the component. Once that edge is inside
    // it, the list is read again, and loses every edge that is inside.
    GPUKM_INLINE double lightest_listed(size_t position) {
        if (!lengths_[position]) return kNoLimit;
        const i32 component = components[position];
        Edge& lightest = lightest_[position];
        if (components[lightest.target] != component) return lightest.weight;
        double* const own_weights = weights + position * listed;
        i32* const own_targets = targets + position * listed;
        size_t length = 0;
        double least = kNoLimit;
        for (size_t slot = 0, end = lengths_[position]; slot < end; slot++) {
            const i32 target = own_targets[length] = own_targets[slot];
            own_weights[length] = own_weights[slot];
            length += components[target] != component;
        }
        for (size_t slot = 0; slot < length; slot++) least = std::min(least, own_weights[slot]);
        u64 lowest = UINT64_MAX;  // of the rows at that weight, with its position
        for (size_t slot = 0; slot < length; slot++) {
            const u64 both = u64(order[own_targets[slot]]) << 32 | own_targets[slot];
            lowest = std::min(lowest, both | -u64{own_weights[slot] != least});
        }
        lengths_[position] = length, lightest = {least, i32(lowest)};
        return least;
    }

    // Merges each component with the one that its edge leads to.
    void merge(const Threads& threads, const u64* keys, const double* ceilings) {
        const Unset<i32> chosen(count), parents(count), numbers(count);
        threads.for_each(count, 10, [&](size_t own) {
            const auto component = [&](u32 row) { return size_t(components[positions_[row]]); };
            const bool has_edge = keys[own] != kNoEdge && ceilings[own] < kNoLimit;
            chosen[own] = has_edge ? component(keys[own] >> 32) + component(keys[own]) - own : own;
        });
        // Two components that chose each other chose the same edge. The lower becomes the root.
        const auto is_root = [&](size_t own) {
            return bool(int{chosen[chosen[own]] == i32(own)} & (i32(own) <= chosen[own]));
        };
        const size_t left = threads.count_off(count, 10, is_root, [&](size_t own, size_t roots) {
            numbers[own] = roots, parents[own] = is_root(own) ? own : chosen[own];
            if (is_root(own)) return;
            const size_t edge = n - count + own - roots;
            edges[2 * edge] = keys[own] >> 32, edges[2 * edge + 1] = keys[own];
            edge_weights[edge] = ceilings[own];
        });
        const UnionFind sets(parents.data());
        threads.for_each(count, 5, [&](size_t own) { chosen[own] = numbers[sets.root(own)]; });
        threads.for_each(n, 1, [&](size_t at) { components[at] = chosen[components[at]]; });
        count = left;
    }

    const Unset<i32> positions_;  // of each row
    const Unset<double> unlisted_;
    const Unset<Edge> lightest_;
    const Unset<u8> lengths_;  // of the lists
    i32 largest_ = 0;
    bool waits_ = false;
};

}  // namespace gpukm
