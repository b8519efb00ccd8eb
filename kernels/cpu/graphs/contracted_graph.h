// A graph whose links are contracted one by one, in the memory that it starts with.
#pragma once

#include <bit>
#include <utility>
#include <vector>

#include "common/base.h"

namespace gpukm {

// Each link is in a linked list at each of its two nodes, and in a hash table by that pair.
class ContractedGraph {
   public:
    static constexpr size_t kMostLinks = INT32_MAX;

    // `ends` are [link][2]. No link is a loop, and none is given twice.
    ContractedGraph(size_t n, size_t count, const i32* ends)
        : links_(count),
          nodes_(n),
          buckets_(std::bit_ceil(count + 2), kNone),
          shift_(64 - std::countr_zero(buckets_.size())) {
        for (u32 link = 0; link < count; link++) {
            for (const u32 side : {0u, 1u}) attach(2 * link + side, ends[2 * size_t{link} + side]);
            hash(link);
        }
    }

    std::pair<i32, i32> ends(i32 link) const {
        return {links_[link].ends[0], links_[link].ends[1]};
    }

    // The link's nodes: first the one that `contract` keeps. It has the more links, so that the
    // fewer have to move, and a node that absorbs many others does not take quadratic time.
    std::pair<i32, i32> kept_and_absorbed(i32 link) const {
        const auto [one, other] = ends(link);
        return nodes_[one].degree < nodes_[other].degree ? std::pair(other, one) : ends(link);
    }

    // Where both nodes had a link to a third, calls join(the link that stays, the one that goes).
    // Returns how many links it visited.
    template <class Join>
    size_t contract(i32 contracted, Join join) {
        const auto [kept, absorbed] = kept_and_absorbed(contracted);
        remove(contracted);
        size_t visited = 0;
        for (u32 half = nodes_[absorbed].first, next; half != kNone; half = next, visited++) {
            const u32 link = half / 2, side = half % 2;
            next = links_[link].next[side];
            if (is_removed(link)) continue;
            if (const u32 parallel = find(kept, links_[link].ends[1 - side]); parallel != kNone) {
                remove(link);
                join(i32(parallel), i32(link));
            } else {
                unhash(link);
                attach(half, kept);
                hash(link);
            }
        }
        return visited;
    }

    // Calls visit(link) for each link of a node, and returns their number.
    template <class Visit>
    size_t for_each_link(i32 node, Visit visit) {
        for (u32* half = &nodes_[node].first; *half != kNone;) {
            const u32 link = *half / 2;
            u32* const next = &links_[link].next[*half % 2];
            if (is_removed(link)) {
                *half = *next;
            } else {
                visit(i32(link));
                half = next;
            }
        }
        return nodes_[node].degree;
    }

   private:
    static constexpr u32 kNone = UINT32_MAX;

    // The lists are of half links: 2 x link + side. A removed link stays in them until it is met.
    struct Link {
        i32 ends[2];
        u32 next[2];
        u32 next_in_bucket;
    };
    struct Node {
        u32 first = kNone, degree = 0;
    };

    bool is_removed(u32 link) const { return links_[link].ends[0] < 0; }

    void attach(u32 half, i32 node) {
        Link& link = links_[half / 2];
        link.ends[half % 2] = node;
        link.next[half % 2] = std::exchange(nodes_[node].first, half);
        nodes_[node].degree++;
    }

    void remove(u32 link) {
        unhash(link);
        for (i32& end : links_[link].ends) nodes_[std::exchange(end, -1)].degree--;
    }

    static u64 key(i32 a, i32 b) { return a < b ? u64(a) << 32 | u64(b) : u64(b) << 32 | u64(a); }
    u64 key(u32 link) const { return key(links_[link].ends[0], links_[link].ends[1]); }

    u32& bucket(u64 pair) {
        constexpr u64 kOdd = 0x9E3779B97F4A7C15;
        pair *= kOdd;
        return buckets_[(pair ^ pair >> 32) * kOdd >> shift_];
    }

    u32 find(i32 a, i32 b) {
        const u64 pair = key(a, b);
        u32 link = bucket(pair);
        while (link != kNone && key(link) != pair) link = links_[link].next_in_bucket;
        return link;
    }

    void hash(u32 link) { links_[link].next_in_bucket = std::exchange(bucket(key(link)), link); }

    void unhash(u32 link) {
        u32* at = &bucket(key(link));
        while (*at != link) at = &links_[*at].next_in_bucket;
        *at = links_[link].next_in_bucket;
    }

    std::vector<Link> links_;
    std::vector<Node> nodes_;
    std::vector<u32> buckets_;
    const int shift_;
};

}  // namespace gpukm
