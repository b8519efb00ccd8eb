// The search of an index: a reducer with its queries. Each thread runs spans of those.
#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>
#include <utility>

#include "common/base.h"
#include "neighbors/box_walk.h"
#include "neighbors/cell_sweep.h"
#include "neighbors/index.h"
#include "neighbors/query_batch.h"

namespace gpukm::GPUKM_ISA {

class Task {
   public:
    explicit Task(size_t size) : size(size) {}
    virtual ~Task() = default;

    // Returns how many targets its blocks of queries have screened.
    virtual size_t run(Span span) = 0;

    const size_t size;
};

template <class Asked>
class TaskOf final : public Task {
   public:
    TaskOf(const Index& index, const QueryList& list, Asked reducer)
        : Task(list.size), index_(index), list_(list), reducer_(new Asked(std::move(reducer))) {}

    size_t run(Span span) override {
        std::conditional_t<Asked::kKeepsNearest, Asked, Asked&> reducer = *reducer_;
        QueryBatch<Asked> batch(index_, list_, reducer);
        const size_t most = batch.most_queries();
        // The passes split a batch's way through the cells, so they must have the same batches.
        if (Asked::kMutual)
            span = {round_up(span.first, most), std::min(round_up(span.end, most), size)};
        for (size_t first = span.first; first < span.end; first += most) {
            const Span queries{first, std::min(span.end, first + most)};
            reducer.begin(queries);
            batch.start(queries);
            if (index_.has_boxes())
                BoxWalk(batch).run();
            else
                CellSweep(batch, list_.others ? 0 : list_.numbers[(first + queries.end) / 2]).run();
            reducer.finish(queries);
        }
        return batch.screened;
    }

   private:
    const Index& index_;
    const QueryList list_;
    // A reducer may be aligned to a cache line, but nanobind frees a task as a plain `Task`.
    const std::unique_ptr<Asked> reducer_;
};

}  // namespace gpukm::GPUKM_ISA
