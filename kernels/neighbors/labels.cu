// Updates the rows' labels, and builds the tree of their ranges that labels.cuh describes.
#include "neighbors/labels.cuh"
#include "neighbors/union_find.cuh"

// Sets the label of each row that has one to the row's current union-find root.
extern "C" __global__ void cache_roots(int* parents, int count, int* labels) {
    for (i64 row = thread_index(); row < count; row += thread_count()) {
        if (labels[row] != NO_LABEL) labels[row] = find_root(parents, row);
    }
}

// atomicMax, skipped if it would change nothing. That avoids most contention on the upper nodes.
__device__ inline void raise_to(u32* word, u32 value) {
    if (*(volatile u32*)word < value) atomicMax(word, value);
}

// Copies `labels_by_row` into `labels`, which is indexed by place, and fills `summaries`, which
// must start as zeros. One warp per leaf; lane h then updates the leaf's ancestor at height h.
extern "C" __global__ void summarize_labels(const int* rows, int count, int height,
                                            const int* labels_by_row, int* labels, u32* summaries) {
    for (i64 leaf = warp_index(); leaf * WARP < count; leaf += warp_count()) {
        const i64 index = leaf * WARP + lane();
        const int label = index < count ? labels_by_row[rows[index]] : NO_LABEL;
        if (index < count) labels[index] = label;
        const u32 least = warp_max(least_word(label)), greatest = warp_max(greatest_word(label));
        if (lane() <= height) {
            const i64 node = ((1ll << height) + leaf) >> lane();
            raise_to(summaries + 2 * node, least);
            raise_to(summaries + 2 * node + 1, greatest);
        }
    }
}
