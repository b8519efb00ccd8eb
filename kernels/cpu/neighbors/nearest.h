// The searches behind the spanning tree, whose limits shrink as nearer rows are found.
#pragma once

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/union_find.h"
#include "neighbors/index.h"
#include "neighbors/packet.h"
#include "neighbors/search.h"

namespace gpukm::GPUKM_ISA {

using Neighbor = std::pair<double, i32>;  // a distance and a row

// For a few neighbours: each query's row of the result holds its nearest so far, sorted.
class Nearest : public Question {
   public:
    static constexpr size_t kMostCount = 16;

    Nearest(const Index& index, const QueryList&, size_t count, double* distances, i32* rows)
        : order_(index.order), count_(count), distances_(distances), rows_(rows) {}

    void begin(Span span) {
        std::fill(distances_ + span.first * count_, distances_ + span.end * count_, kNoLimit);
        std::fill(rows_ + span.first * count_, rows_ + span.end * count_, INT32_MAX);
    }

    double limit(size_t query) const { return distances_[(query + 1) * count_ - 1]; }

    GPUKM_INLINE void found(size_t query, u32 target, double distance) {
        double* const distances = distances_ + query * count_;
        i32* const rows = rows_ + query * count_;
        const Neighbor entry{distance, order_[target]};
        size_t place = count_ - 1;
        if (!(entry < Neighbor{distances[place], rows[place]})) return;
        for (; place && entry < Neighbor{distances[place - 1], rows[place - 1]}; place--)
            distances[place] = distances[place - 1], rows[place] = rows[place - 1];
        distances[place] = distance, rows[place] = entry.second;
    }

   protected:
    const i32* const order_;
    const size_t count_;
    double* const distances_;
    i32* const rows_;
};

// For many neighbours: a query collects rows unsorted, and drops the farthest whenever it has twice
// as many as it needs. That step and the final sort use a histogram, to avoid mispredictions.
class ManyNearest : public Nearest {
   public:
    static constexpr bool kHasScratch = true;

    using Nearest::Nearest;

    void begin(Span span) {
        first_ = span.first;
        lists_.assign(span.end - span.first, {kNoLimit, 0, count_});
        entries_.resize(lists_.size() * 2 * count_);
        spare_.resize(2 * count_), bins_.resize(2 * count_), starts_.resize(2 * count_ + 1);
    }

    double limit(size_t query) const { return lists_[query - first_].limit; }

    GPUKM_INLINE void found(size_t query, u32 target, double distance) {
        List& list = lists_[query - first_];
        entries_of(query)[list.size++] = {distance, order_[target]};
        if (list.size == list.room) drop_farthest(list, entries_of(query));
    }

    void finish(Span span) {
        for (size_t query = span.first; query < span.end; query++) {
            sort(lists_[query - first_], entries_of(query));
            for (size_t place = 0; place < count_; place++)
                std::tie(distances_[query * count_ + place], rows_[query * count_ + place]) =
                    spare_[place];
        }
    }

   private:
    struct List {
        double limit;
        size_t size, room;
    };

    Neighbor* entries_of(size_t query) { return &entries_[(query - first_) * 2 * count_]; }

    // As many bins as entries, from the least distance to the greatest. Returns the last bin that
    // has one of the nearest.
    u32 fill_bins(size_t size, const Neighbor* entries) {
        double least = kNoLimit, most = 0;
        for (size_t i = 0; i < size; i++)
            least = std::min(least, entries[i].first), most = std::max(most, entries[i].first);
        const double scale = (size - 1) / std::max(most - least, 1e-290);
        std::fill_n(starts_.begin(), size + 1, 0);
        for (size_t i = 0; i < size; i++)
            starts_[(bins_[i] = (entries[i].first - least) * scale) + 1]++;
        u32 last = 0;
        for (size_t bin = 1; bin <= size; bin++)
            last += (starts_[bin] += starts_[bin - 1]) < count_;
        return last;
    }

    void drop_farthest(List& list, Neighbor* entries) {
        const u32 last = fill_bins(list.size, entries);
        size_t kept = 0;
        for (size_t i = 0; i < list.size; i++) entries[kept] = entries[i], kept += bins_[i] <= last;
        if (kept > count_ + count_ / 2) {  // ties, or a far row, crowded that bin
            std::nth_element(entries, entries + count_, entries + kept);
            kept = count_;
        }
        list = {0, kept, 2 * count_};
        for (size_t i = 0; i < kept; i++) list.limit = std::max(list.limit, entries[i].first);
    }

    // Sorts the nearest entries into `spare_`.
    void sort(const List& list, const Neighbor* entries) {
        const u32 last = fill_bins(list.size, entries);
        for (size_t i = 0; i < list.size; i++) spare_[starts_[bins_[i]]++] = entries[i];
        for (u32 bin = 0, start = 0; bin <= last; start = starts_[bin++])
            if (starts_[bin] - start > 8) std::sort(&spare_[start], &spare_[0] + starts_[bin]);
        for (size_t i = 1; i < starts_[last]; i++)
            for (size_t place = i; place && spare_[place] < spare_[place - 1]; place--)
                std::swap(spare_[place], spare_[place - 1]);
    }

    size_t first_ = 0;
    std::vector<List> lists_;
    std::vector<Neighbor> entries_, spare_;
    std::vector<u32> bins_, starts_;
};

// A round of Borůvka's algorithm. A query's tag is its component, and its limit is that component's
// lightest edge so far.
class NearestOutside : public Question {
   public:
    NearestOutside(const Index& index, const QueryList& list, const i32* components,
                   const double* floors, double* ceilings, double* weights, i32* targets)
        : order_(index.order),
          positions_(list.numbers),
          components_(components),
          floors_(floors),
          ceilings_(ceilings),
          weights_(weights),
          targets_(targets),
          node_components_(
              index.tree.summary<i32>([&](size_t position) { return components[position]; },
                                      [](i32 a, i32 b) { return a == b ? a : -1; })),
          node_floors_(
              index.tree.summary<double>([&](size_t position) { return floors[position]; },
                                         [](double a, double b) { return std::min(a, b); })) {}

    i32 tag(size_t query) const { return components_[positions_[query]]; }

    double limit(size_t query) const {
        const double ceiling = load_shared(ceilings_[tag(query)]);
        return floors_[positions_[query]] <= ceiling ? ceiling : kAnswered;
    }

    GPUKM_INLINE Lanes wants_node(const Packet& packet, size_t node) const {
        return lanes_not_tagged(packet, node_components_[node]) &
               lanes_reaching(packet, node_floors_[node]);
    }

    GPUKM_INLINE Lanes wants_target(const Packet& packet, u32 target) const {
        return lanes_not_tagged(packet, components_[target]) &
               lanes_reaching(packet, floors_[target]);
    }

    bool wants_pair(size_t query, u32 target, double lower) const {
        return edge(query, target, lower) < std::pair(weights_[query], targets_[query]);
    }

    void found(size_t query, u32 target, double distance) {
        if (!wants_pair(query, target, distance)) return;
        const auto [weight, row] = edge(query, target, distance);
        weights_[query] = weight, targets_[query] = row;
        double& ceiling = ceilings_[tag(query)];
        for (double seen = load_shared(ceiling); weight < seen;)
            if (replace_shared(ceiling, seen, weight)) break;
    }

   private:
    std::pair<double, i32> edge(size_t query, u32 target, double distance) const {
        return {std::max({floors_[positions_[query]], floors_[target], distance}), order_[target]};
    }

    const i32 *const order_, *const positions_, *const components_;
    const double* const floors_;
    double *const ceilings_, *const weights_;
    i32* const targets_;
    const std::vector<i32> node_components_;
    const std::vector<double> node_floors_;
};

}  // namespace gpukm::GPUKM_ISA
