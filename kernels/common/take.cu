// Gathers the `chosen` rows, one warp per row.
#include "common/rows.cuh"

// Into the dense matrix `taken`, which must start as zeros.
extern "C" __global__ void take_rows(Rows rows, const int* chosen, int count, Value* taken) {
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        const Row row = row_of(rows, chosen[index]);
#pragma unroll 4
        for (int place = lane(); place < row.length; place += WARP) {
            taken[index * rows.width + row.column(place)] = row.values[place];
        }
    }
}

// Into a CSR matrix, whose `offsets` (indptr) the host has already computed.
extern "C" __global__ void select_rows(Rows rows, const int* chosen, int count, const int* offsets,
                                       Value* values, int* columns) {
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        const Row row = row_of(rows, chosen[index]);
        for (int place = lane(); place < row.length; place += WARP) {
            values[offsets[index] + place] = row.values[place];
            columns[offsets[index] + place] = row.column(place);
        }
    }
}
