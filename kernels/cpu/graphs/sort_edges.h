// Sorts edges by (weight, first end, second end), by a sample sort.
// gpukm/backends/numpy/graphs/edges.py is the twin.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>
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

// First sorts by the weights' leading bits, into about as many bins as edges. That leaves little to
// the comparisons, whose branches are unpredictable.
inline std::vector<WeightedEdge> sorted(std::span<const WeightedEdge> edges) {
    const auto bits = [](const WeightedEdge& edge) {
        return std::bit_cast<u64>(edge.weight + 0.0);
    };
    u64 least = UINT64_MAX, most = 0;
    for (const WeightedEdge& edge : edges)
        least = std::min(least, bits(edge)), most = std::max(most, bits(edge));
    if (edges.empty()) return {};
    const int shift = std::bit_width((most - least) / (2 * edges.size()));
    std::vector<u32> places(((most - least) >> shift) + 2);
    for (const WeightedEdge& edge : edges) places[((bits(edge) - least) >> shift) + 1]++;
    std::partial_sum(places.begin(), places.end(), places.begin());
    std::vector<WeightedEdge> result(edges.size());
    for (const WeightedEdge& edge : edges) result[places[(bits(edge) - least) >> shift]++] = edge;
    for (size_t bin = 0, start = 0; bin < places.size(); start = places[bin++])
        if (places[bin] - start > 16) std::sort(&result[start], result.data() + places[bin]);
    for (size_t i = 1; i < result.size(); i++)
        for (size_t place = i; place && result[place] < result[place - 1]; place--)
            std::swap(result[place], result[place - 1]);
    return result;
}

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
    threads.for_each(buckets, 20.0 * n / buckets, [&](size_t bucket) {
        size_t i = starts[bucket];
        for (const WeightedEdge& each : sorted({edges.data() + i, starts[bucket + 1] - i})) {
            ends[2 * i] = each.ends >> 32, ends[2 * i + 1] = each.ends;
            weights[i++] = each.weight;
        }
    });
}

}  // namespace gpukm
