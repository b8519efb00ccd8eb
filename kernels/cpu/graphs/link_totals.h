// The total weight of a node's links into each group of nodes.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/randomness.h"
#include "graphs/graph.h"

namespace gpukm {

// Links are first listed, and then summed by group. In one loop, each sum would wait for the load
// of its group, and the tests of which links count would be mispredicted branches.
class LinkTotals {
   public:
    struct Link {
        i32 group;
        i64 weight;
    };

    // Appends those of a node's links for which counts(neighbour, its group, weight) holds.
    template <class Counts>
    GPUKM_INLINE void list(const Graph graph, i32 node, const i32* groups, Counts counts) {
        if (links_.size() < listed_ + graph.links(node))
            links_.resize(2 * (listed_ + graph.links(node)));
        Link* next = links_.data() + listed_;
        for (i64 at = graph.offsets[node], end = graph.offsets[node + 1]; at < end; at++) {
            const i32 other = graph.neighbors[at];
            const Link link{groups[other], i64(graph.weights[at])};
            *next = link, next += counts(other, link.group, link.weight);
        }
        listed_ = next - links_.data();
    }

    void clear() { listed_ = 0; }

    // Calls visit(group, total) in the order of the groups' first links, and clears the list.
    // It uses a hash table, as an array over all the groups would take n values for each thread.
    template <class Visit>
    GPUKM_INLINE void sum(Visit visit) {
        const size_t listed = std::exchange(listed_, 0);
        // It is kept nearly empty while it is small, as a collision is a mispredicted branch.
        const size_t size = std::bit_ceil(std::max(2 * listed, kLeastSlots));
        if (size > slots_.size()) slots_.resize(size), used_.resize(size);
        Slot* const slots = slots_.data();
        u32* const used = used_.data();
        const int shift = 64 - std::countr_zero(size);
        size_t count = 0;
        for (const Link link : std::span(links_.data(), listed)) {
            const u32 key = link.group + 1;
            size_t at = key * kGoldenStep >> shift;
            // An empty slot and the key's own are equally likely, so one test must pass both.
            while ((slots[at].key | (key & -u32(!slots[at].key))) != key)
                at = (at + 1) & (size - 1);
            used[count] = at, count += !slots[at].key;
            slots[at].key = key, slots[at].total += link.weight;
        }
        for (const u32 at : std::span(used, count)) {
            visit(i32(slots[at].key - 1), double(slots[at].total));
            slots[at] = {};
        }
    }

   private:
    static constexpr size_t kLeastSlots = 512;

    struct Slot {
        u32 key = 0;  // the group plus 1; 0 if the slot is empty
        i64 total = 0;
    };

    std::vector<Link> links_;
    size_t listed_ = 0;
    std::vector<Slot> slots_;
    std::vector<u32> used_;
};

}  // namespace gpukm
