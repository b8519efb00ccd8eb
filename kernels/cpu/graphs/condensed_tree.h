// HDBSCAN's condensed tree, in one pass over a spanning tree's edges from the lightest up.
// gpukm/backends/numpy/graphs/condensed_tree.py is the twin, and defines the result.
//
// Rows merge into *groups* while those are smaller than a cluster. A group that reaches that size,
// or meets a cluster, falls out of the cluster there, and never grows again. So a row's group gives
// its exit, and only the few clusters go on merging.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/pool.h"
#include "common/threads.h"

namespace gpukm {

class CondensedTree {
   public:
    std::vector<i32> parents, sizes;
    std::vector<double> births, deaths, stabilities, peaks;

    CondensedTree(const Threads& threads, size_t n, const i32* edges, const double* weights,
                  i64 min_size, i32* row_clusters, double* row_exits)
        : groups_(n) {
        threads.for_each(n, 2, [&](size_t row) { groups_[row] = {-1, kNone}; });
        if (n == 1) groups_[0].branch = add_branch(1, 0);
        for (size_t edge = 0; edge + 1 < n; edge++) {
            check_signals(edge);
            if (edge + 2 * kAhead < n - 1) prefetch_groups(edges + 2 * edge);
            const i32 a = group_of(edges[2 * edge]), b = group_of(edges[2 * edge + 1]);
            merge(a, b, edge, weights[edge], edge + 2 < n ? min_size : 0);
        }
        const std::vector<i32> numbers = number_clusters();
        threads.for_each(n, 10, [&](size_t row) {
            const Group group = groups_[group_of(row)];
            row_clusters[row] = numbers[group.branch];
            row_exits[row] = n > 1 ? weights[~group.link] : 0;
        });
        add_up(n, row_clusters, row_exits);
    }

   private:
    static constexpr i32 kNone = -1;
    static constexpr size_t kAhead = 12;

    // A union-find by size. A root's `link` is minus its size or, once it has fallen out of
    // `branch`, the bitwise inverse of the edge at which it did.
    struct Group {
        i32 link, branch;
    };

    // A cluster, numbered in the order in which the pass meets them.
    struct Branch {
        i32 size, last_edge;
        i32 children[2];  // none unless it ends in a split
        i32 same_as;      // where equal rows made it part of a later branch
        double split;
    };

    GPUKM_INLINE i32 group_of(i32 row) const {
        while (groups_[row].link >= 0) row = groups_[row].link;
        return row;
    }

    GPUKM_INLINE void prefetch_groups(const i32* ends) const {
        for (const size_t end : {0, 1}) {
            __builtin_prefetch(&groups_[ends[4 * kAhead + end]]);
            __builtin_prefetch(&groups_[std::max(groups_[ends[2 * kAhead + end]].link, 0)]);
        }
    }

    i32 add_branch(i32 size, i32 edge) {
        branches_.push_back({size, edge, {kNone, kNone}, kNone, 0});
        return tops_.emplace_back(tops_.size());
    }

    GPUKM_INLINE i32 top_of(i32 branch) {
        while (tops_[branch] != branch) branch = tops_[branch] = tops_[tops_[branch]];
        return branch;
    }

    GPUKM_INLINE void merge(i32 a, i32 b, i32 edge, double weight, i64 min_size) {
        require(a != b, "the edges are not a tree");
        if (groups_[a].branch == kNone) std::swap(a, b);
        Group &one = groups_[a], &other = groups_[b];
        if (other.branch != kNone)
            return merge_branches(top_of(one.branch), top_of(other.branch), edge, weight);
        if (one.branch != kNone) {
            const i32 top = top_of(one.branch);
            branches_[top].size -= other.link, branches_[top].last_edge = edge;
            other = {~edge, top};
        } else if (const i32 size = -one.link - other.link; size >= min_size) {
            one = other = {~edge, add_branch(size, edge)};
        } else {
            if (one.link > other.link) std::swap(a, b);
            groups_[a].link = -size, groups_[b].link = a;
        }
    }

    void merge_branches(i32 a, i32 b, i32 edge, double weight) {
        require(a != b, "the edges are not a tree");
        if (branches_[a].last_edge > branches_[b].last_edge) std::swap(a, b);
        const i32 both = tops_[a] = tops_[b] =
            add_branch(branches_[a].size + branches_[b].size, edge);
        if (1 / weight < kNoLimit) {
            Branch& branch = branches_[both];
            branch.children[0] = a, branch.children[1] = b, branch.split = weight;
        } else {
            branches_[a].same_as = branches_[b].same_as = both;
        }
    }

    // Lists the clusters from the root down, and returns each branch's.
    std::vector<i32> number_clusters() {
        std::vector<i32> numbers(branches_.size());
        parents = {0}, births = {kNoLimit}, sizes = {branches_.back().size};
        for (size_t each = branches_.size(); each--;) {
            const Branch& branch = branches_[each];
            if (branch.same_as != kNone) numbers[each] = numbers[branch.same_as];
            if (branch.children[0] == kNone) continue;
            for (const i32 child : branch.children) {
                numbers[child] = parents.size();
                parents.push_back(numbers[each]), births.push_back(branch.split);
                sizes.push_back(branches_[child].size);
            }
        }
        return numbers;
    }

    // A stability is a floating-point sum, so the rows are taken in order.
    void add_up(size_t n, const i32* row_clusters, const double* row_exits) {
        struct Totals {
            double born, of_rows = 0, death = kNoLimit, peak = kNoLimit;
        };
        const size_t count = parents.size();
        std::vector<Totals> totals;
        totals.reserve(count);
        for (const double birth : births) totals.push_back({1 / birth});
        for (size_t row = 0; row < n; row++) {
            check_signals(row);
            Totals& own = totals[row_clusters[row]];
            const double exit = row_exits[row];
            own.of_rows += 1 / exit - own.born, own.death = std::min(own.death, exit);
            own.peak = std::min(own.peak, exit > 0 ? exit : kNoLimit);
        }
        deaths.resize(count), stabilities.resize(count), peaks.resize(count);
        for (size_t cluster = count; cluster--;) {  // `stabilities` first sums over the children
            const Totals& own = totals[cluster];
            Totals& parent = totals[parents[cluster]];
            stabilities[cluster] += own.of_rows;
            deaths[cluster] = own.death, peaks[cluster] = own.peak;
            stabilities[parents[cluster]] += (own.born - parent.born) * sizes[cluster];
            parent.death = std::min(parent.death, births[cluster]);
            parent.peak = std::min(parent.peak, own.peak);
        }
    }

    const Unset<Group> groups_;
    std::vector<Branch> branches_;
    std::vector<i32> tops_;  // a union-find whose roots are the branches that still grow
};

// Excess of mass: keeps those of the `chosen` that are as stable as the best choice below them.
inline void excess_of_mass(size_t count, const i32* parents, const double* stabilities,
                           bool* chosen) {
    std::vector<double> below(count);
    for (size_t cluster = count; cluster--;) {
        chosen[cluster] &= stabilities[cluster] >= below[cluster];
        below[parents[cluster]] += chosen[cluster] ? stabilities[cluster] : below[cluster];
    }
}

}  // namespace gpukm
