// The silhouette's sums: a table of distances from rows to points, which is then added up by
// cluster. `DistanceSums` in gpukm/backends/protocol/scores.py defines both steps.
//
// Parameters: TILE_ROWS and THREADS.
#include "common/pair_tile.cuh"
#include "neighbors/queries.cuh"

enum PairMetric { LENGTH = 0, ARC = 2 };  // any other is the reference distance itself

// The twin of `angles` in gpukm/backends/arcs.py.
__device__ inline double angle(double squared_chord) {
    const double squared_sine = min(multiply(squared_chord, 0.25), 1.0);
    double tangent = sqrt(squared_sine) / add(1, sqrt(add(1, -squared_sine)));
#pragma unroll
    for (int i = 0; i < 3; ++i) tangent /= add(1, sqrt(add(1, square(tangent))));
    double series = 0;
#pragma unroll
    for (int i = 8; i >= 0; --i)
        series = add((i % 2 ? -1.0 : 1.0) / (2 * i + 1), multiply(series, square(tangent)));
    return multiply(multiply(32, tangent), series);
}

// The dense reference distance of two CSR rows, by one thread. The 32 partial sums are in shared
// memory, as their index is not known at compile time; `lanes` are `stride` apart.
__device__ inline double sparse_distance(const Rows& rows, int row, const Rows& points, int point,
                                         double* lanes, int stride) {
#pragma unroll
    for (int i = 0; i < WARP; ++i) lanes[i * stride] = 0;
    const Queries queries = {(const Real*)rows.values, rows.columns, rows.offsets, nullptr};
    merge_sparse(queries, row, row_of(points, point), [&](int column, Real left, Real right) {
        double& sum = lanes[column % WARP * stride];
        sum = joined(sum, term_of(widen(left) - widen(right)));
        return true;
    });
#pragma unroll
    for (int half = WARP / 2; half; half /= 2) {
#pragma unroll
        for (int i = 0; i < WARP / 2; ++i)
            if (i < half) lanes[i * stride] = joined(lanes[i * stride], lanes[(i + half) * stride]);
    }
    return lanes[0];
}

// Writes table[row, point]. A warp takes a tile of pairs, and a block has at most THREADS threads.
extern "C" __global__ void pair_distances(Rows rows, Rows points, int metric, i64 unit,
                                          double* table) {
    const int down = (rows.count + TILE_ROWS - 1) / TILE_ROWS;
    const i64 across = (points.count + TILE_COLUMNS - 1) / TILE_COLUMNS;
    for (i64 tile = warp_index(); tile < down * across; tile += warp_count()) {
        const int top = tile % down * TILE_ROWS, left = tile / down * TILE_COLUMNS;
        const int row = top + lane() / TILE_COLUMNS, point = left + lane() % TILE_COLUMNS;
        const bool is_pair = row < rows.count && point < points.count;
        double reference = 0;
        if constexpr (SPARSE) {
            __shared__ double lanes[WARP * THREADS];
            if (is_pair)
                reference = sparse_distance(rows, row, points, point, lanes + threadIdx.x, THREADS);
        } else {
            reference = tile_distance(rows, top, points, left);
        }
        const double rounded = to_fewer_bits(reference, unit);
        const double distance = metric == LENGTH ? sqrt(rounded)
                                : metric == ARC  ? angle(rounded)
                                                 : rounded;
        if (is_pair) table[(i64)row * points.count + point] = to_fewer_bits(distance, unit);
    }
}

// protocol.Members
struct Members {
    const int* clusters;
    const int* offsets;
    const int* rows;
    const double* weights;
    int count;  // of `clusters`
};

// A thread adds one cluster's members, in their order, to totals[cluster, point]. A distance is
// table[member * member_step + point * point_step], so the table can be read either way round.
extern "C" __global__ void add_distances(const double* __restrict__ table, i64 member_step,
                                         i64 point_step, Members members, int points,
                                         double* __restrict__ totals) {
    for (i64 item = thread_index(); item < (i64)members.count * points; item += thread_count()) {
        const int own = item / points, point = item % points, end = members.offsets[own + 1];
        double* target = totals + (i64)members.clusters[own] * points + point;
        double total = *target;
#pragma unroll 8
        for (int place = members.offsets[own]; place < end; ++place) {
            const double distance = table[members.rows[place] * member_step + point * point_step];
            total = add(total, multiply(members.weights[place], distance));
        }
        *target = total;
    }
}
