// Merging the cheapest pair in a table of all pairs, one merge at a time.
// gpukm/backends/numpy/graphs/table_merges.py is the twin, and explains the algorithm.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "graphs/linkage.h"

namespace gpukm {

class TableMerges {
   public:
    // Merge i writes its two clusters to pairs[i], and its cost to costs[i].
    TableMerges(const Threads& threads, Linkage linkage, size_t m, double* table,
                const double* sizes, i32* pairs, double* costs)
        : linkage_(linkage),
          m_(m),
          table_(table),
          sizes_(sizes, sizes + m),
          live_(m),
          pairs_(pairs),
          costs_(costs) {
        for (size_t cluster = 0; cluster < m; cluster++) live_[cluster].cluster = i32(cluster);
        threads.for_each(m, double(m), [&](size_t place) { search(place); });
    }

    // Merges for some tens of milliseconds. Returns how many merges have been made in all.
    size_t run(const Threads& threads) {
        for (size_t visited = 0; live_.size() > 1 && visited < 4'000'000; visited += live_.size()) {
            const size_t place = least_bound();
            const Candidate least = live_[place];
            if (sizes_[least.nearest] > 0 && row(least.cluster)[least.nearest] == least.bound)
                merge(threads, place);
            else
                search(place);
        }
        return m_ - live_.size();
    }

   private:
    // No higher cluster costs less than the bound, and none below `nearest` costs the same.
    struct Candidate {
        double bound;
        i32 cluster, nearest;
    };

    // A cluster's costs, indexed by the higher clusters.
    struct Row {
        double* table;
        size_t before;  // wraps below 0 for the first row

        double& operator[](size_t higher) const { return table[before + higher]; }
    };

    Row row(size_t cluster) const { return {table_, cluster * (2 * m_ - 3 - cluster) / 2 - 1}; }

    size_t least_bound() const {
        size_t least = 0;
        double bound = kNoLimit;
        for (size_t place = 0; place < live_.size(); place++)
            if (live_[place].bound < bound) bound = live_[place].bound, least = place;
        return least;
    }

    void search(size_t place) {
        Candidate found{kNoLimit, live_[place].cluster, live_[place].cluster};
        const Row costs = row(found.cluster);
        for (size_t later = place + 1; later < live_.size(); later++)
            if (const i32 other = live_[later].cluster; costs[other] < found.bound)
                found.bound = costs[other], found.nearest = other;
        live_[place] = found;
    }

    void merge(const Threads& threads, size_t place) {
        const i32 kept = live_[place].cluster, absorbed = live_[place].nearest;
        const double cost = live_[place].bound, a = sizes_[kept], b = sizes_[absorbed];
        const size_t done = m_ - live_.size();
        pairs_[2 * done] = kept, pairs_[2 * done + 1] = absorbed, costs_[done] = cost;
        sizes_[kept] = a + b, sizes_[absorbed] = 0;
        live_.erase(std::partition_point(live_.begin(), live_.end(), [&](const Candidate& each) {
            return each.cluster < absorbed;
        }));

        const double p = linkage_ == Linkage::kCentroid ? a / (a + b) : 0.5;
        const double q = linkage_ == Linkage::kCentroid ? b / (a + b) : 0.5;
        const double less = linkage_ == Linkage::kWeighted ? 0 : p * q * cost;
        const auto entry = [&](i32 one, i32 other) -> double& {
            return row(std::min(one, other))[std::max(one, other)];
        };
        threads.for_spans(live_.size(), 25, [&](Span span) {
            for (size_t at = span.first; at < span.end; at++) {
                // Each lower cluster has its two entries in cache lines of its own.
                if (at + kAhead < span.end && live_[at + kAhead].cluster < absorbed) {
                    const i32 soon = live_[at + kAhead].cluster;
                    prefetch(&row(soon)[absorbed], 1);
                    if (soon < kept) prefetch(&row(soon)[kept], 1);
                }
                Candidate& other = live_[at];
                if (other.cluster == kept) continue;
                double& merged = entry(other.cluster, kept);
                merged = (p * merged + q * entry(other.cluster, absorbed)) - less;
                const bool is_nearer =
                    merged < other.bound || (merged == other.bound && kept < other.nearest);
                if (other.cluster < kept && is_nearer) other.bound = merged, other.nearest = kept;
            }
        });
        search(place);
    }

    static constexpr size_t kAhead = 12;

    const Linkage linkage_;
    const size_t m_;
    double* const table_;
    std::vector<double> sizes_;    // 0 once absorbed
    std::vector<Candidate> live_;  // in ascending order of the clusters
    i32* const pairs_;
    double* const costs_;
};

}  // namespace gpukm
