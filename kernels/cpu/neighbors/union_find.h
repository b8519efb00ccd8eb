// Disjoint sets.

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

// SciPy's table of the merges that n - 1 edges make in turn: [merge][lower, higher, size].
inline void merge_table(const i32* edges, size_t n, i32* table) {
    std::vector<i32> parents(n), clusters(n), sizes(n, 1);  // the last two are indexed by root
    std::iota(parents.begin(), parents.end(), 0);
    std::iota(clusters.begin(), clusters.end(), 0);
    const UnionFind sets(parents.data());
    for (size_t merge = 0; merge + 1 < n; merge++) {
        const i32 a = sets.root(edges[2 * merge]), b = sets.root(edges[2 * merge + 1]);
        require(a != b, "the edges are not a tree");
        i32* row = table + 3 * merge;
        row[0] = std::min(clusters[a], clusters[b]), row[1] = std::max(clusters[a], clusters[b]);
        const i32 root = sets.unite(a, b);
        row[2] = sizes[root] = sizes[a] + sizes[b];
        clusters[root] = n + merge;
    }
}
