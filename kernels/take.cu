// A dense copy of chosen rows, a warp to each. `taken` starts as zeros.
#include "rows.cuh"

extern "C" __global__ void take_rows(Rows rows, const int* chosen, int count, Value* taken) {
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        const Row row = row_of(rows, chosen[index]);
#pragma unroll 4
        for (int place = lane(); place < row.length; place += WARP) {
            taken[index * rows.width + row.column(place)] = row.values[place];
        }
    }
}
