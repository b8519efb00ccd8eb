// Parallel loops within a kernel. Kernels start no threads, so pool.h runs these on Python's.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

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
    static constexpr double kShortestLoop = 1e5;  // nanoseconds; less is not worth other threads

    using Work = std::function<void(Span)>;
    using Run = void (*)(void* pool, size_t n, double nanoseconds, const Work& work);

    Threads(Run run, void* pool) : run_(run), pool_(pool) {}

    void for_spans(size_t n, double nanoseconds, const Work& work) const {
        n* nanoseconds < kShortestLoop ? work({0, n}) : run_(pool_, n, nanoseconds, work);
    }

    template <class Visit>
    void for_each(size_t n, double nanoseconds, Visit visit) const {
        for_spans(n, nanoseconds, [&](Span span) {
            for (size_t item = span.first; item < span.end; item++) visit(item);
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

   private:
    // Runs of items that are the same in both passes of a loop, whatever the number of threads.
    struct Blocks {
        size_t n, size, count;

        explicit Blocks(size_t n) : n(n), size(std::max<size_t>(n / 256 + 1, 1024)) {
            count = (n + size - 1) / size;
        }

        template <class Visit>
        GPUKM_INLINE void for_each(size_t block, Visit visit) const {
            const size_t end = std::min(n, (block + 1) * size);
            for (size_t item = block * size; item < end; item++) visit(item);
        }
    };

    Run run_;
    void* pool_;
};

}  // namespace gpukm
