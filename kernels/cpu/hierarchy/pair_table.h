// A total for each pair of clusters, in the order of SciPy's condensed distances.
// gpukm/backends/numpy/hierarchy/table.py is the twin.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/threads.h"

namespace gpukm::GPUKM_ISA {

enum Linkage { kWard = 0, kAverage = 1, kComplete = 2 };  // protocol.Linkage

struct PairTable {
    Linkage linkage;
    size_t m;
    double* totals;
    double* sizes;
    std::vector<double> within;
    std::vector<i32> partners;  // during a merge, what each cluster absorbs, or -1
    std::vector<i32> live;

    PairTable(Linkage linkage, size_t m, double* totals, double* sizes)
        : linkage(linkage),
          m(m),
          totals(totals),
          sizes(sizes),
          within(m),
          partners(m, -1),
          live(m) {
        std::iota(live.begin(), live.end(), 0);
    }

    // The pair's total is `totals[start(low) + high]`. For cluster 0, `start` wraps round to -1.
    size_t start(size_t low) const { return low * (2 * m - 3 - low) / 2 - 1; }
    double& total(size_t one, size_t other) const {
        return totals[start(std::min(one, other)) + std::max(one, other)];
    }

    // How many times the initial total counts the distance between two clusters' rows.
    double pairs(size_t one, size_t other) const {
        return linkage == kComplete ? 1 : sizes[one] * sizes[other];
    }

    template <Linkage kLinkage>
    GPUKM_INLINE double cost(double total, size_t one, size_t other) const {
        if constexpr (kLinkage == kComplete) return total;
        const double a = sizes[one], b = sizes[other];
        if constexpr (kLinkage == kAverage) return total / (a * b);
        const double inner = b * b * within[one] + a * a * within[other];
        return std::max(2 * (a * b * total - inner) / (a * b * (a + b)), 0.0);
    }

    GPUKM_INLINE double joined(double one, double other) const {
        return linkage == kComplete ? std::max(one, other) : one + other;
    }
};

using Clusters = std::span<const i32>;  // in ascending order

// The table's rows are far apart in memory, so they are prefetched.
constexpr size_t kRowsAhead = 16;
constexpr double kEntryNanoseconds = 3;

// A query's totals with lower clusters lie down a column. So all the queries read those together, a
// row of the table at a time.
template <Linkage kLinkage>
void read_nearest(const PairTable& table, Clusters queries, double* __restrict costs,
                  i32* __restrict nearest) {
    const Clusters live = table.live;
    std::fill_n(costs, queries.size(), kInfinity);
    size_t place = 0;  // of the row among the live clusters
    for (size_t first = 0; first < queries.size(); first++) {
        const i32 query = queries[first];
        for (; place < live.size() && live[place] < query; place++) {
            const i32 row = live[place];
            const size_t start = table.start(row);
            const size_t ahead = table.start(live[std::min(place + kRowsAhead, live.size() - 1)]);
            for (size_t q = first; q < queries.size(); q++) {
                __builtin_prefetch(&table.totals[ahead + queries[q]]);
                const double total = table.totals[start + queries[q]];
                const double cost = table.cost<kLinkage>(total, row, queries[q]);
                if (cost < costs[q]) costs[q] = cost, nearest[q] = row;
            }
        }
        const size_t start = table.start(query);
        double least = costs[first];
        for (size_t later = place + 1; later < live.size(); later++) {
            const i32 other = live[later];
            const double cost = table.cost<kLinkage>(table.totals[start + other], query, other);
            if (cost < least) least = cost, nearest[first] = other;
        }
        costs[first] = least;
    }
}

inline void nearest_in_table(const Threads& threads, const PairTable& table, Clusters queries,
                             double* costs, i32* nearest) {
    const auto read = table.linkage == kWard      ? read_nearest<kWard>
                      : table.linkage == kAverage ? read_nearest<kAverage>
                                                  : read_nearest<kComplete>;
    threads.for_spans(queries.size(), kEntryNanoseconds * table.live.size(), [&](Span span) {
        read(table, queries.subspan(span.first, span.end - span.first), costs + span.first,
             nearest + span.first);
    });
}

// Updates some live clusters' rows after a round of merges. Apart from the total that it writes,
// each step reads only absorbed clusters' totals, which nothing writes. So any order will do.
inline void combine_rows(const PairTable& table, Span span, Clusters kept) {
    const Clusters live = table.live;
    auto higher = kept.begin();
    for (size_t place = span.first; place < span.end; place++) {
        const i32 row = live[place], absorbed = table.partners[row];
        while (higher != kept.end() && *higher <= row) higher++;
        const auto parts_with = [&](i32 other) {
            return table.joined(table.total(row, other), table.total(absorbed, other));
        };
        if (absorbed < 0) {
            for (auto other = higher; other != kept.end(); other++) {
                double& total = table.total(row, *other);
                total = table.joined(total, table.total(row, table.partners[*other]));
            }
            continue;
        }
        for (size_t later = place + 1; later < live.size(); later++) {
            const i32 other = live[later], theirs = table.partners[other];
            const i32 ahead = live[std::min(later + kRowsAhead, live.size() - 1)];
            __builtin_prefetch(&table.total(absorbed, ahead));
            table.total(row, other) = theirs < 0
                                          ? parts_with(other)
                                          : table.joined(parts_with(other), parts_with(theirs));
        }
    }
}

inline void merge_in_table(const Threads& threads, PairTable& table, Clusters kept,
                           const i32* absorbed) {
    for (size_t pair = 0; pair < kept.size(); pair++) {
        const i32 one = kept[pair], other = table.partners[one] = absorbed[pair];
        require(one < other, "a cluster absorbs only a higher one");
        table.within[one] = (table.within[one] + table.within[other]) + table.total(one, other);
        table.sizes[one] += table.sizes[other], table.sizes[other] = 0;
    }
    std::erase_if(table.live, [&](i32 cluster) { return table.sizes[cluster] == 0; });
    threads.for_spans(table.live.size(), 2 * kEntryNanoseconds * kept.size(),
                      [&](Span span) { combine_rows(table, span, kept); });
    for (const i32 cluster : kept) table.partners[cluster] = -1;
}

}  // namespace gpukm::GPUKM_ISA
