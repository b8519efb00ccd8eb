// Randomly sparsifies rows into CSR. A value x is kept with probability p = min(floor + slope *
// |x|, 1), and is then stored as x / p, so its expectation is unchanged.
//
// count_kept counts each row's kept values, the caller takes a prefix sum, and fill_kept writes
// them. One warp per row.
#include "common/randomness.cuh"
#include "common/rows.cuh"

struct Sampling {
    u64 key;
    i64 first_row;  // the index in X of row 0 of `rows`
    double floor;
    double slope;
};

// The value's probability p if it is kept, and otherwise 0.
__device__ inline double chance_if_kept(const Sampling& sampling, double value, i64 row,
                                        int column) {
    if (value == 0) return 0;
    const double chance = min(add(sampling.floor, multiply(sampling.slope, fabs(value))), 1.0);
    return uniform(sampling.key, sampling.first_row + row, column) < chance ? chance : 0;
}

extern "C" __global__ void count_nonzero(const Value* values, i64 count, u64* total) {
    u64 found = 0;
    for (i64 index = thread_index(); index < count; index += thread_count()) {
        found += widen(values[index]) != 0;
    }
    found = warp_sum(found);
    if (lane() == 0) atomicAdd(total, found);
}

extern "C" __global__ void count_kept(Rows rows, Sampling sampling, int* counts) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        int count = 0;
        for (int place = lane(); place < row.length; place += WARP) {
            const double value = widen(row.values[place]);
            count += chance_if_kept(sampling, value, index, row.column(place)) != 0;
        }
        count = warp_sum(count);
        if (lane() == 0) counts[index] = count;
    }
}

extern "C" __global__ void fill_kept(Rows rows, Sampling sampling, const int* offsets, Real* values,
                                     int* columns) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        int filled = offsets[index];
        for (int entry = lane(); entry - lane() < row.length; entry += WARP) {
            const double value = entry < row.length ? widen(row.values[entry]) : 0;
            const int column = entry < row.length ? row.column(entry) : 0;
            const double chance = chance_if_kept(sampling, value, index, column);
            const u32 keepers = __ballot_sync(ALL_LANES, chance != 0);
            if (chance != 0) {
                const int place = filled + __popc(keepers & ((1u << lane()) - 1));
                store(values + place, value / chance);
                columns[place] = column;
            }
            filled += __popc(keepers);
        }
    }
}
