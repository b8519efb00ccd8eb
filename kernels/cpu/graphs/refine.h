// Leiden's refinement. backends/numpy/graphs/leiden.py is the twin.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "common/base.h"
#include "common/threads.h"
#include "graphs/graph.h"

namespace gpukm {

// Communities are independent, so each is a task. Its nodes have consecutive *places*, and a part
// is known by the place of its first node: all that a task writes is then close together.
class Refinement {
   public:
    Refinement(Graph graph, const double* degrees, const i32* order, const i32* labels,
               size_t count, Gain gain)
        : graph_(graph),
          degrees_(degrees),
          gain_(gain),
          members_(graph.n, labels, count, order),
          places_(graph.n),
          states_(graph.n) {
        for (size_t place = 0; place < graph.n; place++) places_[members_.nodes[place]] = place;
    }

    void run(const Threads& threads, i32* parts) {
        const size_t count = members_.starts.size() - 1;
        threads.for_spans(count, 1 + 6.0 * graph_.offsets[graph_.n] / count, [&](Span span) {
            std::vector<u32> reached;
            for (size_t community = span.first; community < span.end; community++) {
                const u32 first = members_.starts[community], end = members_.starts[community + 1];
                for (u32 place = first; place < end; place++)
                    states_[place] = {place, 0, degrees_[members_.nodes[place]]};
                for (u32 place = first; place < end; place++) {
                    graph_.prefetch_ahead(&members_.nodes[place], end - place);
                    join_best_part(place, first, end, reached);
                }
                for (u32 place = first; place < end; place++)
                    parts[members_.nodes[place]] = members_.nodes[states_[place].part];
            }
        });
    }

   private:
    struct State {
        u32 part;       // of the node at this place
        i64 link;       // from the node that is choosing, to the part of this number
        double volume;  // of that part
    };

    void join_best_part(u32 place, u32 first, u32 end, std::vector<u32>& reached) {
        const i32 node = members_.nodes[place];
        const double degree = degrees_[node], pull = gain_.penalty * degree;
        State* const states = states_.data();
        if (states[place].volume != degree) return;  // another node has joined it
        // Links that leave the community go to the node's own part, which it cannot join.
        const i64 start = graph_.offsets[node];
        const size_t links = graph_.links(node);
        if (reached.size() < links) reached.resize(2 * links);
        u32* const parts = reached.data();
        for (size_t i = 0; i < links; i++) {
            const u32 other = places_[graph_.neighbors[start + i]];
            parts[i] = states[other - first < end - first ? other : place].part;
        }
        for (size_t i = 0; i < links; i++) states[parts[i]].link += i64(graph_.weights[start + i]);
        // A part that comes again has had its link cleared, and so cannot score.
        states[place].link = 0;
        u32 best = place;
        double best_score = gain_.tolerance * degree;
        for (const u32 part : std::span(parts, links)) {
            const double score = std::exchange(states[part].link, 0) - pull * states[part].volume;
            best = score > best_score ? part : best, best_score = std::max(best_score, score);
        }
        states[place].volume = 0, states[place].part = best, states[best].volume += degree;
    }

    const Graph graph_;
    const double* const degrees_;
    const Gain gain_;
    const Members members_;
    const Unset<u32> places_;  // of each node
    const Unset<State> states_;
};

}  // namespace gpukm
