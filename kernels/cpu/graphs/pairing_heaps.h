// Pairing heaps over numbered items, each of which is in at most one heap. A heap is identified by
// its smallest item; ties go to the lowest number. An insertion costs one comparison, and most
// heaps only ever get insertions.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "common/base.h"

namespace gpukm {

class PairingHeaps {
   public:
    static constexpr u32 kEmpty = UINT32_MAX;

    explicit PairingHeaps(size_t items) : nodes_(new Node[items]) {}

    double key(u32 item) const { return nodes_[item].key; }

    GPUKM_INLINE u32 insert(u32 heap, u32 item, double key) {
        nodes_[item] = {key, kEmpty, kEmpty, kEmpty};
        return meld(heap, item);
    }

    u32 remove(u32 heap, u32 item) {
        const Node node = nodes_[item];
        if (item == heap) return meld_siblings(node.child);
        Node& previous = nodes_[node.previous];
        (previous.child == item ? previous.child : previous.next) = node.next;
        if (node.next != kEmpty) nodes_[node.next].previous = node.previous;
        return meld(heap, meld_siblings(node.child));
    }

   private:
    struct Node {
        double key;
        u32 child, next, previous;  // a first child's `previous` is its parent
    };

    GPUKM_INLINE u32 meld(u32 a, u32 b) {
        if (a == kEmpty || b == kEmpty) return std::min(a, b);
        if (key(b) < key(a) || (key(b) == key(a) && b < a)) std::swap(a, b);
        const u32 sibling = std::exchange(nodes_[a].child, b);
        nodes_[b].next = sibling, nodes_[b].previous = a;
        if (sibling != kEmpty) nodes_[sibling].previous = b;
        return a;
    }

    // Two-pass melding: in pairs from the left, and then the results from the right.
    u32 meld_siblings(u32 first) {
        u32 pairs = kEmpty, heap = kEmpty;
        while (first != kEmpty) {
            const u32 one = first, other = nodes_[one].next;
            first = other == kEmpty ? kEmpty : nodes_[other].next;
            const u32 pair = meld(one, other);
            nodes_[pair].next = std::exchange(pairs, pair);
        }
        while (pairs != kEmpty) heap = meld(heap, std::exchange(pairs, nodes_[pairs].next));
        return heap;
    }

    std::unique_ptr<Node[]> nodes_;
};

}  // namespace gpukm
