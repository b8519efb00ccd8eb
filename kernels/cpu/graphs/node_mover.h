// Leiden's local moving. backends/numpy/graphs/leiden.py is the twin.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "graphs/graph.h"
#include "graphs/link_totals.h"

namespace gpukm {

class NodeMover {
   public:
    // `labels` are below n, and are changed in place. No batch begins after so many `visits`.
    NodeMover(Graph graph, const double* degrees, const i32* order, i32* labels, Gain gain,
              size_t batch, size_t visits)
        : graph_(graph),
          degrees_(degrees),
          labels_(labels),
          gain_(gain),
          visits_(visits),
          volumes_(graph.n),
          states_(graph.n, kQueued),
          queue_(order, order + graph.n),
          tail_(graph.n),
          moves_(batch) {
        for (size_t node = 0; node < graph.n; node++) volumes_[labels[node]] += degrees[node];
        queue_.resize(std::bit_ceil(graph.n + 1));
    }

    // Works for some milliseconds, and returns whether it has finished.
    bool run(const Threads& threads) {
        for (size_t links = 0; !is_done() && links < kLinksPerCall;) {
            batch_.clear();
            for (; head_ < tail_ && batch_.size() < moves_.size(); head_++) {
                const i32 node = queue_[head_ & (queue_.size() - 1)];
                batch_.push_back(node), states_[node] = kProposed;
            }
            const double mean_links = 1 + double(graph_.offsets[graph_.n]) / graph_.n;
            threads.for_spans(batch_.size(), kLinkNanoseconds * mean_links, [&](Span span) {
                LinkTotals own;  // empty until it is used
                propose(span, span.end - span.first == batch_.size() ? totals_ : own);
            });
            apply();
            links += batch_.size() * mean_links;
        }
        return is_done();
    }

   private:
    static constexpr size_t kLinksPerCall = 1 << 22;
    static constexpr double kLinkNanoseconds = 8;
    static constexpr i32 kAlone = -1, kStay = -2;  // the first is a new community

    enum State : u8 { kIdle, kQueued, kProposed };  // kProposed: no neighbour has moved since

    struct Move {
        i32 to = kStay;
        double link = 0, own_link = 0;  // the node's weight into that community, and into its own
    };

    bool is_done() const { return head_ == tail_ || head_ >= visits_; }

    bool gains(i32 node, const Move& move) const {
        const double degree = degrees_[node], pull = gain_.penalty * degree;
        const double joined = move.link - (move.to == kAlone ? 0 : pull * volumes_[move.to]);
        const double left = move.own_link - pull * (volumes_[labels_[node]] - degree);
        return joined - left > gain_.tolerance * degree;
    }

    Move best_move(i32 node, LinkTotals& totals) const {
        const i32 own = labels_[node];
        i64 own_link = 0, elsewhere = 0;
        totals.list(graph_, node, labels_, [&](i32 other, i32 community, i64 weight) {
            own_link += weight * ((community == own) & (other != node));
            elsewhere += weight * (community != own);
            return community != own;
        });
        // Most nodes would stay even if all their other links went to one empty community.
        if (!gains(node, {kAlone, double(elsewhere), double(own_link)}))
            return totals.clear(), Move{};
        const double pull = gain_.penalty * degrees_[node], *volumes = volumes_.data();
        Move best{kAlone, 0, double(own_link)};
        double best_score = 0;
        totals.sum([&](i32 community, double link) {
            const double score = link - pull * volumes[community];
            if (score > best_score) best_score = score, best.to = community, best.link = link;
        });
        return gains(node, best) ? best : Move{};
    }

    void propose(Span span, LinkTotals& totals) {
        for (size_t i = span.first; i < span.end; i++) {
            graph_.prefetch_ahead(&batch_[i], span.end - i);
            moves_[i] = best_move(batch_[i], totals);
        }
    }

    void apply() {
        for (size_t i = 0; i < batch_.size(); i++) {
            const i32 node = batch_[i], own = labels_[node];
            const bool is_stale = std::exchange(states_[node], kIdle) != kProposed;
            Move move = is_stale ? best_move(node, totals_) : moves_[i];
            if (move.to == kStay || !gains(node, move)) continue;
            const double degree = degrees_[node];
            if (move.to == kAlone) move.to = volumes_.size(), volumes_.push_back(0);
            volumes_[own] -= degree, volumes_[move.to] += degree, labels_[node] = move.to;
            wake_neighbors(node, move.to);
        }
    }

    // Without a branch, as each is as likely to be queued as not.
    void wake_neighbors(i32 node, i32 community) {
        const size_t mask = queue_.size() - 1;
        const i32 *labels = labels_, *end = graph_.neighbors + graph_.offsets[node + 1];
        State* const states = states_.data();
        i32* const queue = queue_.data();
        size_t tail = tail_;
        for (const i32* other = graph_.neighbors + graph_.offsets[node]; other < end; other++) {
            const bool is_idle = states[*other] == kIdle;
            const bool joins = is_idle & (labels[*other] != community);
            states[*other] = State(joins | !is_idle);
            queue[tail & mask] = *other, tail += joins;
        }
        tail_ = tail;
    }

    const Graph graph_;
    const double* const degrees_;
    i32* const labels_;
    const Gain gain_;
    const size_t visits_;
    std::vector<double> volumes_;  // of each community: the sum of its nodes' degrees
    std::vector<State> states_;
    std::vector<i32> queue_, batch_;  // the queue is a ring
    size_t head_ = 0, tail_;
    std::vector<Move> moves_;
    LinkTotals totals_;  // the calling thread's
};

}  // namespace gpukm
