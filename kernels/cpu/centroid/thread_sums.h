// Sums that threads add to without a lock: each has its own, which `gather` adds up.
#pragma once

#include <vector>

#include "common/arguments.h"
#include "common/base.h"
#include "common/sums.h"
#include "common/team.h"

namespace gpukm::GPUKM_ISA {

class ThreadSums {
   public:
    ThreadSums(const Sums& total, size_t threads) : total_(total), copies_(threads) {}

    // The calling thread adds to the total itself.
    Sums of(size_t thread) {
        Sums own = total_;
        if (thread == 0) return own;
        copies_.at(thread).resize(size());
        own.limbs = copies_[thread].data();
        return own;
    }

    void gather(nb::handle map_tasks) {
        std::erase_if(copies_, [](const Buffer<u64>& copy) { return copy.empty(); });
        if (copies_.empty()) return;
        run_loop(map_tasks, size(), 0.5 * copies_.size(), [&](Span span, size_t) {
            u64* __restrict total = total_.limbs;
            for (const Buffer<u64>& copy : copies_)
                for (size_t i = span.first; i < span.end; i++) total[i] += copy[i];
        });
    }

   private:
    size_t size() const { return total_.count * total_.plane(); }

    const Sums total_;
    std::vector<Buffer<u64>> copies_;
};

}  // namespace gpukm::GPUKM_ISA
