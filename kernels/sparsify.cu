// Random sparsification of dense rows into CSR, a warp to a row: count, then fill.
#include "randomness.cuh"
#include "rows.cuh"

struct Sampling {
    u64 key;
    i64 first_row;  // the block's place in the data
    double floor;
    double slope;
};

// The chance that the entry had, if it is kept, and 0 if not.
__device__ inline double chance_if_kept(const Sampling& sampling, double value, i64 row,
                                        int column) {
    if (value == 0) return 0;
    const double chance = min(add(sampling.floor, multiply(sampling.slope, fabs(value))), 1.0);
    return uniform(sampling.key, sampling.first_row + row, column) < chance ? chance : 0;
}

// Each row's sum of magnitudes in the reference order, and the count of entries that are not zero.
extern "C" __global__ void add_magnitudes(Rows rows, double* sums, u64* stored) {
    u64 count = 0;
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        double sum = 0;
        for (int column = lane(); column < row.length; column += WARP) {
            const double magnitude = fabs(widen(row.values[column]));
            sum = add(sum, magnitude);
            count += magnitude != 0;
        }
        sum = warp_sum(sum);
        if (lane() == 0) sums[index] = sum;
    }
    count = warp_sum(count);
    if (lane() == 0) atomicAdd(stored, count);
}

extern "C" __global__ void count_kept(Rows rows, Sampling sampling, int* counts) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        int count = 0;
        for (int column = lane(); column < row.length; column += WARP) {
            count += chance_if_kept(sampling, widen(row.values[column]), index, column) != 0;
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
        for (int column = lane(); column - lane() < row.length; column += WARP) {
            const double value = column < row.length ? widen(row.values[column]) : 0;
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
