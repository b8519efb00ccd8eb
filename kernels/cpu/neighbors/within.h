// DBSCAN's reducers, for the rows within a radius. None of them stores a list of pairs.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "common/tile.h"
#include "common/union_find.h"
#include "neighbors/index.h"
#include "neighbors/query_batch.h"
#include "neighbors/query_block.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

class WeightWithin : public IndexReducer {
   public:
    // In an index of cells, a query gives up after about `most_rows`.
    WeightWithin(const Index& index, double limit, const i64* weights, i64 enough, i64* totals,
                 size_t most_rows)
        : limit_(limit),
          weights_(weights),
          enough_(enough),
          totals_(totals),
          most_rows_(most_rows) {
        // If a few rows are enough, the nearest leaves reach the cap sooner than whole nodes would.
        if (!index.has_boxes() || (!weights && enough <= 32)) return;
        node_weights_ = index.tree.summary<i64>(
            index.threads, [&](size_t position) { return weight(position); },
            [&](i64 a, i64 b) { return std::min(a + b, enough); });
    }

    Span swept_rows() const { return {0, most_rows_}; }
    double limit(size_t query) const { return totals_[query] < enough_ ? limit_ : kAnswered; }
    void found(size_t query, u32 target, double) { add(query, weight(target)); }
    bool takes_nodes() const { return !node_weights_.empty(); }
    void found_node(size_t query, size_t node) { add(query, node_weights_[node]); }

   private:
    i64 weight(size_t position) const { return weights_ ? weights_[position] : 1; }
    void add(size_t query, i64 more) { totals_[query] = std::min(totals_[query] + more, enough_); }

    const double limit_;
    const i64* const weights_;
    const i64 enough_;
    i64* const totals_;
    const size_t most_rows_;
    std::vector<i64> node_weights_;
};

// The same for the rows that a short search has left below `enough`, which are its queries. A pair
// of two queries is computed by the later one, and counts for both.
class MutualWeightWithin : public IndexReducer {
   public:
    static constexpr bool kMutual = true;

    // `totals` are by position. Those of the other rows must be `enough`.
    MutualWeightWithin(const Index& index, const QueryList& list, double limit, const i64* weights,
                       i64 enough, i64* totals)
        : nodes_(index.tree.nodes),
          positions_(list.numbers),
          limit_(limit),
          weights_(weights),
          enough_(enough),
          totals_(totals),
          is_query_(index.rows.n) {
        for (size_t query = 0; query < list.size; query++) {
            const u32 own = positions_[query];
            is_query_[own] = true, totals[own] = 0, add(own, own);
        }
    }

    i32 label(size_t query) const { return positions_[query]; }
    double limit(size_t query) const { return target_limit(positions_[query]); }
    double target_limit(u32 target) const { return is_open(target) ? limit_ : kAnswered; }

    Lanes wants_node(const QueryBlock& block, size_t node) const {
        const bool has_earlier = i32(nodes_[node].first) < positions_[block.last_query];
        return has_earlier ? kAllLanes : block.reaching(limit_);
    }

    GPUKM_INLINE Lanes wants_target(const QueryBlock& block, u32 target) const {
        if (!is_query_[target]) return block.reaching(limit_);
        const Lanes later = block.labelled_above(target);
        return !later || is_open(target) ? later : later & block.reaching(limit_);
    }

    void found(size_t query, u32 target, double) {
        add(positions_[query], target), add(target, positions_[query]);
    }

   private:
    bool is_open(u32 position) const { return load_shared(totals_[position]) < enough_; }

    void add(u32 position, u32 other) {
        const i64 more = weights_ ? weights_[other] : 1;
        for (i64 seen = load_shared(totals_[position]); seen < enough_;)
            if (replace_shared(totals_[position], seen, std::min(seen + more, enough_))) return;
    }

    const std::vector<Node>& nodes_;
    const i32* const positions_;
    const double limit_;
    const i64* const weights_;
    const i64 enough_;
    i64* const totals_;
    std::vector<u8> is_query_;
};

// Unites each query with the earlier queries within the limit. A query's label is its cached
// union-find root: it may be stale, but two equal roots prove that the rows are connected. So a
// query skips any node whose members are all in its set already.
class Unite : public IndexReducer {
   public:
    // Positions that are not queries get the parent -1.
    Unite(const Index& index, const QueryList& list, double limit, i32* parents)
        : nodes_(index.tree.nodes),
          scanned_rows_(index.scanned_rows()),
          members_(list.numbers),
          limit_(limit),
          parents_(parents),
          sets_(parents),
          witnesses_(nodes_.size(), kUnknown) {
        index.threads.for_each(index.rows.n, 0.5, [=](size_t position) { parents[position] = -1; });
        index.threads.for_each(list.size, 1, [&](size_t i) { parents[members_[i]] = members_[i]; });
    }

    double limit(size_t) const { return limit_; }
    i32 label(size_t query) const { return sets_.root(members_[query]); }

    GPUKM_INLINE Lanes wants_node(const QueryBlock& block, size_t node) {
        if (i32(nodes_[node].first) >= members_[block.last_query]) return 0;
        i32 witness = load_shared(witnesses_[node]);
        if (witness == kUnknown && (witness = find_witness(node)) != kUnknown)
            store_shared(witnesses_[node], witness);
        if (witness < 0) return witness == kEmpty ? 0 : kAllLanes;
        return block.not_labelled(sets_.root(witness));
    }

    GPUKM_INLINE Lanes wants_target(const QueryBlock& block, u32 target) const {
        if (i32(target) >= members_[block.last_query] || !is_member(target)) return 0;
        return block.not_labelled(sets_.root(target));
    }

    bool wants_pair(size_t query, u32 target, double) const {
        return label(query) != sets_.root(target);
    }

    void found(size_t query, u32 target, double) { sets_.unite(members_[query], target); }

   private:
    // A node's *witness* is a position whose set holds all the node's members.
    static constexpr i32 kUnknown = -1, kEmpty = -2;

    bool is_member(size_t position) const { return load_shared(parents_[position]) >= 0; }

    i32 find_witness(size_t node) const {
        const auto [first, end, right] = nodes_[node];
        if (right && end - first > scanned_rows_)
            return joined(load_shared(witnesses_[node + 1]), load_shared(witnesses_[right]));
        i32 witness = kEmpty;
        for (size_t position = first; position < end && witness != kUnknown; position++)
            if (is_member(position)) witness = joined(witness, position);
        return witness;
    }

    GPUKM_INLINE i32 joined(i32 a, i32 b) const {
        if (a == kEmpty || b == kEmpty) return a == kEmpty ? b : a;
        if (a == kUnknown || b == kUnknown) return kUnknown;
        a = sets_.root(a);
        return a == sets_.root(b) ? a : kUnknown;
    }

    const std::vector<Node>& nodes_;
    const size_t scanned_rows_;
    const i32* const members_;
    const double limit_;
    const i32* const parents_;
    const UnionFind sets_;
    std::vector<i32> witnesses_;
};

// After `Unite`: for each row, the lowest row of its set, or -1.
inline void lowest_rows(const Index& index, i32* parents, i32* lowest) {
    const size_t n = index.rows.n;
    const Unset<i32> by_root(n);
    const UnionFind sets(parents);
    const auto is_member = [=](size_t position) { return load_shared(parents[position]) >= 0; };
    index.threads.for_each(n, 0.5, [&](size_t position) { by_root[position] = INT32_MAX; });
    index.threads.for_each(n, 3, [&](size_t position) {
        if (is_member(position)) lower_shared(by_root[sets.root(position)], index.order[position]);
    });
    index.threads.for_each(n, 5, [&](size_t position) {
        lowest[index.order[position]] = is_member(position) ? by_root[sets.root(position)] : -1;
    });
}

// Finds the smallest label within the limit. A query's own is the smallest so far.
class LeastLabel : public IndexReducer {
   public:
    LeastLabel(const Index& index, double limit, const i32* labels, i32* least)
        : limit_(limit),
          labels_(labels),
          least_(least),
          node_labels_(index.tree.summary<i32>(
              index.threads, [&](size_t position) { return ranked(labels[position]); },
              [](i32 a, i32 b) { return std::min(a, b); })) {}

    double limit(size_t query) const { return label(query) > node_labels_[0] ? limit_ : kAnswered; }
    i32 label(size_t query) const { return ranked(least_[query]); }

    GPUKM_INLINE Lanes wants_node(const QueryBlock& block, size_t node) const {
        return block.labelled_above(node_labels_[node]);
    }

    GPUKM_INLINE Lanes wants_target(const QueryBlock& block, u32 target) const {
        return block.labelled_above(ranked(labels_[target]));
    }

    void found(size_t query, u32 target, double) { least_[query] = labels_[target]; }

   private:
    static i32 ranked(i32 value) { return value & INT32_MAX; }  // -1 sorts last

    const double limit_;
    const i32* const labels_;
    i32* const least_;
    std::vector<i32> node_labels_;
};

}  // namespace gpukm::GPUKM_ISA
