// Lets a search skip whole subtrees of rows by their labels.
//
// An index sorts its rows in some order, and a row's *place* is its position in that order. A
// search may give each row an integer label: its cluster, its component or its cached union-find
// root.
//
// A complete binary tree over the places stores the smallest and largest label under each node. It
// is numbered like a heap: node 1 is the root, and node i has the children 2i and 2i + 1. A leaf
// covers 32 consecutive places. The last nodes of a level may be empty.
#include "common/common.cuh"

constexpr int NO_LABEL = -1;

// The rows under one node, or a single row.
struct RowRange {
    i64 first, end;       // their places: first <= place < end
    int least, greatest;  // the range of their labels; both are NO_LABEL if none has one
};

// A node's *summary* encodes its range of labels as two unsigned words. Both are updated by
// atomicMax, and both are 0 for NO_LABEL, so a zeroed array means that there are no labels.
__device__ inline u32 least_word(int label) { return ~(u32)label; }
__device__ inline u32 greatest_word(int label) { return (u32)label + 1; }

__device__ inline RowRange range_of_node(const u32* summaries, i64 node, i64 first, i64 end) {
    if (!summaries) return {first, end, NO_LABEL, NO_LABEL};
    return {first, end, (int)~summaries[2 * node], (int)(summaries[2 * node + 1] - 1)};
}

// The rows at `count` consecutive places from `first` on, with the tree that labels.cu builds over
// them.
struct Places {
    const int* rows;       // [place - first]: the row's index in X
    const int* labels;     // [place - first], or null
    const u32* summaries;  // [node, 2], or null
    int first;
    int count;
    int height;  // the root's height; a leaf has height 0
};

__device__ inline RowRange range_of_row(const Places& places, int index) {
    const int label = places.labels ? places.labels[index] : NO_LABEL, place = places.first + index;
    return {place, place + 1, label, label};
}
