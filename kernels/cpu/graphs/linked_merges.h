// Merging clusters along a graph's links. gpukm/backends/numpy/graphs/linked_merges.py is the twin.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "common/union_find.h"
#include "graphs/contracted_graph.h"
#include "graphs/link_heap.h"
#include "graphs/linkage.h"
#include "graphs/linked_means.h"

namespace gpukm {

// Kruskal's algorithm: marks the links that join two groups which no earlier link has joined.
inline void spanning_links(size_t n, size_t count, const i32* links, bool* chosen) {
    std::vector<i32> parents(n);
    std::iota(parents.begin(), parents.end(), 0);
    const UnionFind sets(parents.data());
    for (size_t link = 0; link < count; link++) {
        const i32 a = sets.root(links[2 * link]), b = sets.root(links[2 * link + 1]);
        if ((chosen[link] = a != b)) sets.unite(a, b);
    }
}

class LinkedMerges {
   public:
    // `values` are the n x d rows if the linkage compares means, and else the links' distances.
    // Merge i writes its link to made[i], and its cost to costs[i].
    LinkedMerges(const Threads& threads, Linkage linkage, size_t n, size_t count, const i32* links,
                 const double* values, size_t d, i32* made, double* costs)
        : linkage_(linkage),
          graph_(n, count, links),
          heap_(count),
          sizes_(n, 1),
          made_(made),
          costs_(costs) {
        if (compares_means(linkage)) {
            means_.emplace(linkage, values, n, d);
            set_costs_by_means(threads);
        } else {
            heap_.set_all(threads, 1, [&](i32 link) { return values[link]; });
        }
    }

    // Merges for some tens of milliseconds. Returns how many merges have been made in all.
    size_t run(const Threads& threads) {
        const double link_nanoseconds = 100 + (means_ ? means_->d : 0);
        for (size_t visited = 0; done_ + 1 < sizes_.size() && visited * link_nanoseconds < 3e7;) {
            require(!heap_.empty(), "the graph is not connected");
            if (means_ && among_copies_ && heap_.top().cost > 0) {
                among_copies_ = false;
                if (done_) set_costs_by_means(threads);
            }
            visited += merge_cheapest();
        }
        return done_;
    }

   private:
    // Returns how many links it visited.
    size_t merge_cheapest() {
        const LinkHeap::Entry cheapest = heap_.top();
        const auto [kept, absorbed] = graph_.kept_and_absorbed(cheapest.link);
        const double a = sizes_[kept], b = sizes_[absorbed];
        made_[done_] = cheapest.rank, costs_[done_++] = cheapest.cost;
        sizes_[kept] = a + b;
        heap_.erase(cheapest.link);
        const size_t visited = graph_.contract(cheapest.link, [&](i32 stays, i32 goes) {
            const LinkHeap::Entry x = heap_[stays], y = heap_[goes];
            heap_.erase(goes);
            heap_.update({joined(a, x.cost, b, y.cost), std::min(x.rank, y.rank), stays});
        });
        if (!means_) return visited;
        means_->merge(kept, absorbed);
        if (among_copies_) return visited;
        return visited + graph_.for_each_link(kept, [&](i32 link) {
            heap_.update({cost_by_means(link), heap_[link].rank, link});
        });
    }

    // The cost of a third cluster, from its costs x and y to two of sizes a and b that merge.
    double joined(double a, double x, double b, double y) const {
        switch (linkage_) {
            case Linkage::kAverage:
                return (a * x + b * y) / (a + b);
            case Linkage::kWeighted:
                return (x + y) / 2;
            default:
                return std::max(x, y);
        }
    }

    double cost_by_means(i32 link) const {
        const auto [one, other] = graph_.ends(link);
        return means_->cost(one, other);
    }

    void set_costs_by_means(const Threads& threads) {
        heap_.set_all(threads, 20.0 + means_->d, [&](i32 link) { return cost_by_means(link); });
    }

    const Linkage linkage_;
    ContractedGraph graph_;
    LinkHeap heap_;
    std::vector<double> sizes_;
    std::optional<LinkedMeans> means_;
    bool among_copies_ = true;  // every merge so far was of equal rows
    size_t done_ = 0;
    i32* const made_;
    double* const costs_;
};

}  // namespace gpukm
