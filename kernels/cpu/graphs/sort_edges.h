// Sorts edges by (weight, first end, second end), by a sample sort.
// gpukm/backends/numpy/graphs/edges.py is the twin.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "common/base.h"
#include "common/threads.h"

namespace gpukm {

struct WeightedEdge {
    double weight;
    i64 ends;  // the first in the high half

    bool operator<(const WeightedEdge& other) const {
        return (weight < other.weight) | ((weight == other.weight) & (ends < other.ends));
    }
};

inline void sort_edges(const Threads& threads, size_t n, i32* ends, double* weights) {
    const auto edge = [=](size_t i) {
        return WeightedEdge{weights[i], i64{ends[2 * i]} << 32 | u32(ends[2 * i + 1])};
    };
    constexpr size_t kSampled = 8;  // edges per bucket
    const size_t buckets = std::min(std::bit_floor(n / 256 + 1), Threads::kMostBuckets);
    std::vector<WeightedEdge> sample(n ? buckets * kSampled : 0);
    for (size_t i = 0; i < sample.size(); i++) sample[i] = edge(i * n / sample.size());
    std::sort(sample.begin(), sample.end());

    const auto bucket_of = [&](size_t i) {
        const WeightedEdge own = edge(i);
        size_t bucket = 0;
        for (size_t step = buckets / 2; step; step /= 2)
            bucket += step * (sample[(bucket + step) * kSampled] < own);
        return bucket;
    };
    const Unset<WeightedEdge> edges(n);
    const std::vector<size_t> starts = threads.distribute(
        n, buckets, 20, bucket_of, [&](size_t i, size_t place) { edges[place] = edge(i); });
    threads.for_each(buckets, 50.0 * n / buckets, [&](size_t bucket) {
        std::sort(edges.data() + starts[bucket], edges.data() + starts[bucket + 1]);
        for (size_t i = starts[bucket]; i < starts[bucket + 1]; i++) {
            weights[i] = edges[i].weight;
            ends[2 * i] = edges[i].ends >> 32, ends[2 * i + 1] = edges[i].ends;
        }
    });
}

}  // namespace gpukm
