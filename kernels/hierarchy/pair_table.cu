// Agglomerative clustering on the table of pair_table.cuh: finds each cluster's nearest, and merges
// pairs. gpukm/backends/protocol/hierarchy.py gives the formulas and their order of rounding.
#include "hierarchy/pair_table.cuh"

__device__ inline double cost_of(const Table& table, int one, int other) {
    const double total = total_of(table, one, other), a = table.sizes[one], b = table.sizes[other];
    if (table.linkage == COMPLETE) return total;
    const double pairs = multiply(a, b);
    if (table.linkage == AVERAGE) return total / pairs;
    const double within =
        add(multiply(square(b), table.within[one]), multiply(square(a), table.within[other]));
    return max(multiply(2, add(multiply(pairs, total), -within)) / multiply(pairs, a + b), 0.0);
}

// One warp per query cluster.
extern "C" __global__ void nearest_in_table(Table table, const int* queries, int count,
                                            double* costs, int* nearest) {
    for (i64 index = warp_index(); index < count; index += warp_count()) {
        const int query = queries[index];
        Nearest best = Nearest::none();
#pragma unroll 4
        for (int other = lane(); other < table.count; other += WARP) {
            if (other != query && table.sizes[other] > 0)
                best.keep({cost_of(table, query, other), other});
        }
        best = best.least_in_warp();
        if (lane() == 0) costs[index] = best.cost, nearest[index] = best.cluster;
    }
}

// Step 1 of merging each absorbed[i] into kept[i]: updates `sizes` and `within`, and sets
// partners[kept[i]] = absorbed[i]. `partners` must start as zeros, which mean "not merging";
// cluster 0 is never absorbed.
extern "C" __global__ void merge_sizes(Table table, const int* kept, const int* absorbed, int count,
                                       int* partners) {
    for (i64 pair = thread_index(); pair < count; pair += thread_count()) {
        const int one = kept[pair], other = absorbed[pair];
        table.within[one] =
            add(add(table.within[one], table.within[other]), total_of(table, one, other));
        table.sizes[one] += table.sizes[other];
        table.sizes[other] = 0;
        partners[one] = other;
    }
}

// Step 2: one thread updates the total of each (kept cluster, live cluster) pair. If both are
// merging, the thread of the lower one does it. There is no race: apart from the total that it
// writes, a thread reads only totals of absorbed clusters, and nothing writes those.
extern "C" __global__ void merge_totals(Table table, const int* kept, int count,
                                        const int* partners) {
    const auto joined = [&](double one, double other) {
        return table.linkage == COMPLETE ? max(one, other) : add(one, other);
    };
    for (i64 item = thread_index(); item < (i64)count * table.count; item += thread_count()) {
        const int own = kept[item / table.count], other = item % table.count;
        const int theirs = partners[other];
        if (table.sizes[other] == 0 || (theirs && other <= own)) continue;
        const auto parts_with = [&](int part) {
            return joined(total_of(table, own, part), total_of(table, partners[own], part));
        };
        total_of(table, own, other) =
            theirs ? joined(parts_with(other), parts_with(theirs)) : parts_with(other);
    }
}
