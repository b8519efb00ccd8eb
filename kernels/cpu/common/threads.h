// Parallel loops within a kernel. They run on the backend's Python threads, as kernels start none.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <numeric>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "common/arguments.h"
#include "common/base.h"

namespace gpukm {

// An array that is not zeroed, so that the threads that fill it also take its page faults.
template <class T>
class Unset {
   public:
    explicit Unset(size_t size = 0) : values_(new T[size]) {}
    T& operator[](size_t index) const { return values_[index]; }
    T* data() const { return values_.get(); }

   private:
    std::unique_ptr<T[]> values_;
};

// It is used without the GIL. Each loop takes an estimate of an item's time, which affects only the
// size of the tasks, and throws on Ctrl-C.
class Threads {
   public:
    static constexpr size_t kMostBuckets = 256;

    // `map_tasks` is that method of a `CompiledCpu`, and must outlive this.
    explicit Threads(nb::handle map_tasks) : map_tasks_(map_tasks) {}

    void for_spans(size_t n, double nanoseconds, const std::function<void(Span)>& work) const {
        if (n * nanoseconds < kShortestLoop) return work({0, n});
        // After an exception other threads may still be at work, on the caller's local variables.
        const auto loop = std::make_shared<Loop>();
        const std::unique_ptr<Loop, void (*)(Loop*)> closer(loop.get(), [](Loop* each) {
            const std::unique_lock waits(each->running);
            each->is_open = false;
        });
        const auto task = [loop, n, &work](nb::slice slice) {
            const Span span = span_of(slice, n);
            nb::gil_scoped_release unlocked;
            const std::shared_lock runs(loop->running);
            if (loop->is_open) work(span);
        };
        nb::gil_scoped_acquire locked;
        map_tasks_(nb::cpp_function(task), n, nanoseconds);
    }

    template <class Work>
    void for_each(size_t n, double nanoseconds, Work work) const {
        for_spans(n, nanoseconds, [&](Span span) {
            for (size_t item = span.first; item < span.end; item++) work(item);
        });
    }

    // Calls visit(item, how many earlier items pass `test`), and returns how many pass in all.
    template <class Test, class Visit>
    size_t count_off(size_t n, double nanoseconds, Test test, Visit visit) const {
        const Blocks blocks(n);
        std::vector<size_t> before(blocks.count + 1);
        for_each(blocks.count, blocks.size * nanoseconds / 2, [&](size_t block) {
            size_t passed = 0;
            blocks.for_each(block, [&](size_t item) { passed += test(item); });
            before[block + 1] = passed;
        });
        std::partial_sum(before.begin(), before.end(), before.begin());
        for_each(blocks.count, blocks.size * nanoseconds / 2, [&](size_t block) {
            size_t passed = before[block];
            blocks.for_each(block, [&](size_t item) {
                const bool passes = test(item);
                visit(item, passed);
                passed += passes;
            });
        });
        return before.back();
    }

    // A stable counting sort, which calls put(item, its place). Returns where each bucket starts,
    // and then n.
    template <class BucketOf, class Put>
    std::vector<size_t> distribute(size_t n, size_t buckets, double nanoseconds, BucketOf bucket_of,
                                   Put put) const {
        const Blocks blocks(n);
        const Unset<u8> chosen(n);
        std::vector<u32> places(blocks.count * buckets);
        for_each(blocks.count, blocks.size * nanoseconds / 2, [&](size_t block) {
            u32* const counts = &places[block * buckets];
            blocks.for_each(block, [&](size_t item) { counts[chosen[item] = bucket_of(item)]++; });
        });
        std::vector<size_t> starts(buckets + 1);
        for (size_t bucket = 0, next = 0; bucket < buckets; starts[++bucket] = next)
            for (size_t block = 0; block < blocks.count; block++)
                next += std::exchange(places[block * buckets + bucket], next);
        for_each(blocks.count, blocks.size * nanoseconds / 2, [&](size_t block) {
            u32* const next = &places[block * buckets];
            blocks.for_each(block, [&](size_t item) { put(item, next[chosen[item]]++); });
        });
        return starts;
    }

    // A long sequential loop calls this at each step, so that Ctrl-C is noticed.
    static GPUKM_INLINE void check_signals(size_t step) {
        if (++step % (1 << 19)) return;
        nb::gil_scoped_acquire locked;
        if (PyErr_CheckSignals()) throw nb::python_error();
    }

   private:
    static constexpr double kShortestLoop = 5e4;  // nanoseconds

    struct Loop {
        std::shared_mutex running;
        bool is_open = true;
    };

    // Runs of items that are the same in both passes of a loop, whatever the number of threads.
    struct Blocks {
        size_t n, size, count;

        explicit Blocks(size_t n) : n(n), size(std::max<size_t>(n / 256 + 1, 1024)) {
            count = (n + size - 1) / size;
        }

        template <class Work>
        GPUKM_INLINE void for_each(size_t block, Work work) const {
            const size_t end = std::min(n, (block + 1) * size);
            for (size_t item = block * size; item < end; item++) work(item);
        }
    };

    const nb::handle map_tasks_;
};

}  // namespace gpukm
