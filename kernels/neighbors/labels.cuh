// An index lays its rows out in an order; a row's *place* is its position there. A search may give
// each row a *tag*, its label or component, and skip a group of rows by the range of their tags.
//
// Groups are the nodes of a complete binary tree. Node 1 is the root, node i has the children 2i
// and 2i + 1, and a leaf has WARP consecutive places. The last nodes of a level may be empty.
#include "common/common.cuh"

constexpr int NO_TAG = -1;

struct Group {
    i64 first, end;       // its places
    int least, greatest;  // its tags, or NO_TAG twice if no row has one
};

// A node's summary is two words that only rise as tags join it, and are zero for NO_TAG.
__device__ inline u32 least_word(int tag) { return ~(u32)tag; }
__device__ inline u32 greatest_word(int tag) { return (u32)tag + 1; }

__device__ inline Group group_of_node(const u32* summaries, i64 node, i64 first, i64 end) {
    if (!summaries) return {first, end, NO_TAG, NO_TAG};
    return {first, end, (int)~summaries[2 * node], (int)(summaries[2 * node + 1] - 1)};
}

// Some consecutive places, with what tags.cu has found out about them.
struct Places {
    const int* rows;       // [place - first]
    const int* tags;       // the same, or none
    const u32* summaries;  // [node, 2], or none
    int first;
    int count;
    int height;  // of the root; a leaf's is 0
};

__device__ inline Group group_of_row(const Places& places, int index) {
    const int tag = places.tags ? places.tags[index] : NO_TAG, place = places.first + index;
    return {place, place + 1, tag, tag};
}
