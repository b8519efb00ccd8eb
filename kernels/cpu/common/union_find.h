// Disjoint sets.
#pragma once

#include <utility>

#include "common/base.h"

namespace gpukm {

template <class T>
GPUKM_INLINE T load_shared(const T& value) {
    T result;
    __atomic_load(&value, &result, __ATOMIC_RELAXED);
    return result;
}

template <class T>
GPUKM_INLINE void store_shared(T& to, T value) {
    __atomic_store(&to, &value, __ATOMIC_RELAXED);
}

// Compare-and-swap. On failure, `expected` gets the current value of `to`.
template <class T>
GPUKM_INLINE bool replace_shared(T& to, T& expected, T value) {
    return __atomic_compare_exchange(&to, &expected, &value, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}

// An atomic minimum.
template <class T>
GPUKM_INLINE void lower_shared(T& to, T value) {
    for (T seen = load_shared(to); value < seen;)
        if (replace_shared(to, seen, value)) return;
}

// Threads may share it. The lower root wins, so the order of unions does not matter.
class UnionFind {
   public:
    explicit UnionFind(i32* parents) : parents_(parents) {}

    GPUKM_INLINE i32 root(i32 member) const {
        for (i32 parent = load_shared(parents_[member]);;) {
            const i32 next = load_shared(parents_[parent]);
            if (next == parent) return parent;
            store_shared(parents_[member], next);
            member = parent, parent = next;
        }
    }

    // Returns the new root.
    GPUKM_INLINE i32 unite(i32 a, i32 b) const {
        for (;;) {
            a = root(a), b = root(b);
            if (a > b) std::swap(a, b);
            if (i32 expected = b; a == b || replace_shared(parents_[b], expected, a)) return a;
        }
    }

   private:
    i32* const parents_;
};

}  // namespace gpukm
