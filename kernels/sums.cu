// Updates the clusters' fixed-point sums for the rows whose label changed.
//
// Such a row makes two *moves*: it is added to its new cluster and subtracted from its old one. A
// counting sort (count_moves, place_segments, group_moves) puts each cluster's moves in one
// contiguous *segment*. add_segments then sums consecutive moves in registers, and needs only one
// atomic for all those of one cluster. The sums are integers, so their order does not matter.
//
// Parameter: LIMBS, the number of base-2^32 digits in a sum.
#include "common/rows.cuh"

struct Moves {
    int* before;        // [row]: the cluster whose sum includes it now, or -1
    const int* labels;  // [row]: the cluster that it should be in
    u32* ranks;         // [row, in or out]: the move's index within its segment
    u32* sizes;         // [cluster]: its number of moves; zero between uses
    u32* starts;        // [cluster]: where its segment starts
    u32* total;         // the number of moves
    int* rows;          // [move]: the row to add, or ~row to subtract
    int* clusters;      // [move]
};

struct Sums {
    i64* limbs;  // [limb, cluster, width + 1]; the last column is the total weight
    int clusters;
    double value_scale;
    double weight_scale;
};

extern "C" __global__ void count_moves(const i64* halted, Moves moves, int count) {
    if (*halted) return;
    if (thread_index() == 0) *moves.total = 0;
    for (i64 row = thread_index(); row < count; row += thread_count()) {
        const int from = moves.before[row], to = moves.labels[row];
        if (from == to) continue;
        moves.ranks[2 * row] = atomicAdd(moves.sizes + to, 1u);
        if (from >= 0) moves.ranks[2 * row + 1] = atomicAdd(moves.sizes + from, 1u);
    }
}

// The segments may be in any order, so an atomicAdd replaces the usual prefix sum.
extern "C" __global__ void place_segments(const i64* halted, Moves moves, int clusters) {
    if (*halted) return;
    for (i64 cluster = thread_index(); cluster < clusters; cluster += thread_count()) {
        if (const u32 size = moves.sizes[cluster]) {
            moves.starts[cluster] = atomicAdd(moves.total, size);
            moves.sizes[cluster] = 0;
        }
    }
}

__device__ inline void file_move(const Moves& moves, int cluster, u32 rank, int signed_row) {
    const u32 place = moves.starts[cluster] + rank;
    moves.rows[place] = signed_row;
    moves.clusters[place] = cluster;
}

extern "C" __global__ void group_moves(const i64* halted, Moves moves, int count) {
    if (*halted) return;
    for (i64 row = thread_index(); row < count; row += thread_count()) {
        const int from = moves.before[row], to = moves.labels[row];
        if (from == to) continue;
        file_move(moves, to, moves.ranks[2 * row], row);
        if (from >= 0) file_move(moves, from, moves.ranks[2 * row + 1], ~row);
        moves.before[row] = to;
    }
}

// A thread's partial sum, as base-2^32 digits, the most significant first. A value's digits are
// integers of magnitude at most 2^31, so float64 adds them up exactly. rint is symmetric about
// zero, so subtracting a value removes exactly what adding it put in.
struct Digits {
    double digits[LIMBS] = {};

    __device__ void add_value(double value, double scale) {
#pragma unroll
        for (int limb = 0; limb < LIMBS; ++limb) {
            value = multiply(value, limb ? 0x1p32 : scale);
            const double digit = rint(value);
            digits[limb] += digit;
            value -= digit;
        }
    }

    __device__ void flush(const Sums& sums, int cluster, int column, int width) {
#pragma unroll
        for (int limb = 0; limb < LIMBS; ++limb) {
            i64* sum = sums.limbs + ((i64)limb * sums.clusters + cluster) * (width + 1) + column;
            if (digits[limb] != 0) atomicAdd((u64*)sum, (u64)(i64)digits[limb]);
            digits[limb] = 0;
        }
    }
};

__device__ inline int unsigned_row(int row) { return row < 0 ? ~row : row; }

__device__ inline double signed_weight(const double* weights, int row) {
    const double weight = weights ? weights[unsigned_row(row)] : 1.0;
    return row < 0 ? -weight : weight;
}

// Each thread sums one column over `run` consecutive moves. The total weight is summed as an extra
// column of ones.
__device__ inline void add_dense(const Rows& rows, const double* weights, const Moves& moves,
                                 const Sums& sums) {
    constexpr int BATCH = 8;  // loads in flight
    const i64 total = *moves.total, columns = rows.width + 1;
    // Longer runs need fewer atomics, but they must be short enough to give every thread work.
    const i64 run = BATCH * min(32LL, 1 + total * columns / (BATCH * thread_count()));
    const i64 items = (total + run - 1) / run * columns;
    for (i64 item = thread_index(); item < items; item += thread_count()) {
        const int column = item % columns;
        const i64 first = item / columns * run, end = min(first + run, total);
        const double scale = column < rows.width ? sums.value_scale : sums.weight_scale;
        Digits digits;
        int cluster = moves.clusters[first];
        for (i64 batch = first; batch < end; batch += BATCH) {
            double values[BATCH];
            int clusters[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const i64 move = min(batch + i, end - 1);
                const int row = moves.rows[move];
                const Value* source = row_of(rows, unsigned_row(row)).values;
                const double value = column < rows.width ? widen(source[column]) : 1.0;
                values[i] = batch + i < end ? multiply(value, signed_weight(weights, row)) : 0.0;
                clusters[i] = moves.clusters[move];
            }
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                if (clusters[i] != cluster) digits.flush(sums, cluster, column, rows.width);
                cluster = clusters[i];
                digits.add_value(values[i], scale);
            }
        }
        digits.flush(sums, cluster, column, rows.width);
    }
}

// One warp per move. CSR rows have too few columns in common for partial sums to save atomics.
__device__ inline void add_sparse(const Rows& rows, const double* weights, const Moves& moves,
                                  const Sums& sums) {
    for (i64 move = warp_index(); move < *moves.total; move += warp_count()) {
        const Row row = row_of(rows, unsigned_row(moves.rows[move]));
        const double weight = signed_weight(weights, moves.rows[move]);
        for (int place = lane(); place <= row.length; place += WARP) {
            const bool stored = place < row.length;
            Digits digits;
            digits.add_value(stored ? multiply(widen(row.values[place]), weight) : weight,
                             stored ? sums.value_scale : sums.weight_scale);
            digits.flush(sums, moves.clusters[move], stored ? row.column(place) : rows.width,
                         rows.width);
        }
    }
}

extern "C" __global__ void add_segments(const i64* halted, Rows rows, const double* weights,
                                        Moves moves, Sums sums) {
    if (*halted) return;
    if constexpr (SPARSE) {
        add_sparse(rows, weights, moves, sums);
    } else {
        add_dense(rows, weights, moves, sums);
    }
}
