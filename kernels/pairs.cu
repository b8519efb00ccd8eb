// For k-means++: lists the pairs of a row and a centre that a screen has kept (candidates.cuh), by
// centre and then by row, with their reference distances. The rows are the screen's queries.
#include "common/candidates.cuh"
#include "common/reference.cuh"

// Transposes the screen's bits to `marks`, and counts those of each word in `counts`. Both are
// [centre, row / 32]. One warp per 32 x 32 bits.
extern "C" __global__ void mark_pairs(Candidates candidates, int rows, int centers, u32* marks,
                                      int* counts) {
    const i64 runs = (rows - 1) / WARP + 1, words = (centers - 1) / WARP + 1;
    for (i64 item = warp_index(); item < runs * words; item += warp_count()) {
        const i64 run = item / words, word = item % words;
        const i64 row = run * WARP + lane(), center = word * WARP + lane();
        const bool can_gain = row < rows && candidates.limits[row] > 0;
        const u32 own = can_gain ? candidates.bits[row * candidates.words + word] : 0;
        u32 mark = 0;
        for (int bit = 0; bit < WARP; ++bit) {
            const u32 lanes = __ballot_sync(ALL_LANES, own >> bit & 1);
            if (lane() == bit) mark = lanes;
        }
        if (center < centers)
            marks[center * runs + run] = mark, counts[center * runs + run] = __popc(mark);
    }
}

// Writes the `count` pairs from number `first` on. `offsets` is the prefix sum of `counts`. One
// warp per word of `marks`.
extern "C" __global__ void list_pairs(Rows rows, Centers centers, const u32* marks,
                                      const int* offsets, int first, int count, int* indices,
                                      double* distances) {
    const i64 runs = (rows.count - 1) / WARP + 1;
    for (i64 word = warp_index(); word < runs * centers.count; word += warp_count()) {
        int pair = offsets[word] - first;
        for (u32 left = marks[word]; left && pair < count; left &= left - 1, ++pair) {
            if (pair < 0) continue;
            const i64 row = word % runs * WARP + __ffs(left) - 1;
            const double distance = distance_to(rows, row_of(rows, row), centers, word / runs);
            if (lane() == 0) indices[pair] = row, distances[pair] = max(distance, 0.0);
        }
    }
}
