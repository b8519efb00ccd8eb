// The tags of a search, and their summaries; see tags.cuh.
#include "neighbors/labels.cuh"
#include "neighbors/union_find.cuh"

// Each row that has a tag gets its root as the new one.
extern "C" __global__ void tag_with_roots(int* parents, int count, int* tags) {
    for (i64 row = thread_index(); row < count; row += thread_count()) {
        if (tags[row] != NO_TAG) tags[row] = find_root(parents, row);
    }
}

// Looking first spares the upper nodes nearly all of the atomics.
__device__ inline void raise_to(u32* word, u32 value) {
    if (*(volatile u32*)word < value) atomicMax(word, value);
}

// A warp to a leaf, and then lane h to its ancestor of height h. `summaries` start as zeros.
extern "C" __global__ void summarize_tags(const int* rows, int count, int height,
                                          const int* tags_by_row, int* tags, u32* summaries) {
    for (i64 leaf = warp_index(); leaf * WARP < count; leaf += warp_count()) {
        const i64 index = leaf * WARP + lane();
        const int tag = index < count ? tags_by_row[rows[index]] : NO_TAG;
        if (index < count) tags[index] = tag;
        const u32 least = warp_max(least_word(tag)), greatest = warp_max(greatest_word(tag));
        if (lane() <= height) {
            const i64 node = ((1ll << height) + leaf) >> lane();
            raise_to(summaries + 2 * node, least);
            raise_to(summaries + 2 * node + 1, greatest);
        }
    }
}
