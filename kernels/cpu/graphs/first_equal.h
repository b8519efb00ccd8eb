// Finds equal keys, by a hash table that the threads share.
// gpukm/backends/numpy/graphs/first_equal.py is the twin.
#pragma once

#include <algorithm>
#include <bit>

#include "common/base.h"
#include "common/threads.h"
#include "common/union_find.h"

namespace gpukm {

// For each of n keys, the lowest index that has the same bits.
inline void first_equal(const Threads& threads, const u64* keys, size_t n, i32* firsts) {
    constexpr i32 kEmpty = -1;
    constexpr size_t kAhead = 16;
    const size_t size = std::bit_ceil(n + n / 2 + 2), shift = 64 - std::countr_zero(size);
    const auto home = [=](u64 key) { return (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> shift; };
    const Unset<i32> slots(size);  // the lowest index so far of each key
    threads.for_each(size, 1, [&](size_t slot) { slots[slot] = kEmpty; });
    threads.for_each(n, 15, [&](size_t index) {
        __builtin_prefetch(&slots[home(keys[std::min(index + kAhead, n - 1)])]);
        for (size_t slot = home(keys[index]);; slot = (slot + 1) & (size - 1)) {
            i32 held = load_shared(slots[slot]);
            const bool is_new = held == kEmpty && replace_shared<i32>(slots[slot], held, index);
            if (!is_new && keys[held] != keys[index]) continue;
            lower_shared<i32>(slots[slot], index);
            firsts[index] = slot;
            return;
        }
    });
    threads.for_each(n, 3, [&](size_t index) { firsts[index] = slots[u32(firsts[index])]; });
}

}  // namespace gpukm
