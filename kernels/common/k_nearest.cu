// Each row's `count` nearest centres, sorted by
//
//   key = weight[row] * reference distance + price[centre].
//
// One warp per row. The lanes compute a cheap lower bound on every key, 32 centres at a time. The
// first sweep computes the exact keys of the centres with the smallest bounds. The count-th
// smallest key so far is then a threshold, and the second sweep computes the exact keys only of the
// other centres whose bounds are within it.
//
// Parameter: FROM_PRODUCTS. If true, the bounds come from stored dot products, as in ranking.cuh;
// if false, from direct estimates.
#include "common/ranking.cuh"
#include "common/reference.cuh"

struct Query {
    const double* prices;   // [centre], or null
    const double* weights;  // [row], or null
    double* distances;      // output: [row, rank]
    float* narrow;          // output: a float32 copy of `distances`, or null
    int* indices;           // output: [row, rank]
    int count;
    int measure;
};

// Stored dot products of every centre with the `n_rows` rows from `first` on.
struct Products {
    const Real* values;
    i64 row_stride;
    i64 center_stride;
    int first;
    int n_rows;
    double unit;  // 1 / scale^2: converts a score to a squared distance
};

struct Entry {
    double distance;
    int center;
};

// One row's nearest centres so far: a sorted list, kept directly in the output arrays.
struct Shortest {
    const Query& query;
    double* distances;
    int* indices;
    double weight;
    int filled;

    __device__ double key(Entry entry) const {
        return add(multiply(weight, entry.distance), query.prices ? query.prices[entry.center] : 0);
    }

    __device__ Entry at(int rank) const { return {distances[rank], indices[rank]}; }

    __device__ void put(int rank, Entry entry) {
        if (rank < query.count) distances[rank] = entry.distance, indices[rank] = entry.center;
    }

    // A centre with a larger key cannot enter the list.
    __device__ double threshold() const {
        return filled < query.count ? infinity() : key(at(query.count - 1));
    }

    // One step of insertion sort, by a whole warp: shifts the entries with larger keys back by one,
    // 32 at a time from the end.
    __device__ void insert(Entry entry) {
        const double own_key = key(entry);
        int rank = filled;
        bool all_moved = true;
        while (all_moved && rank > 0) {
            const int other_rank = rank - 1 - lane();
            const Entry other = at(max(other_rank, 0));
            const double other_key = key(other);
            const bool moves =
                other_rank >= 0 &&
                (own_key < other_key || (own_key == other_key && entry.center < other.center));
            __syncwarp();  // every lane has read its entry
            if (moves) put(other_rank + 1, other);
            const int moved = __popc(__ballot_sync(ALL_LANES, moves));
            rank -= moved;
            all_moved = moved == WARP;
        }
        if (lane() == 0) put(rank, entry);
        filled = min(filled + 1, query.count);
        __syncwarp();  // every lane sees the new list
    }
};

// The count-th smallest of the 32 lanes' values, or the largest if count > 32.
__device__ inline double nth_least(double value, int count) {
    int rank = 0;
    for (int other = 0; other < WARP; ++other)
        rank += __shfl_sync(ALL_LANES, value, other) <= value;
    return warp_min(rank >= min(count, WARP) ? value : infinity());
}

extern "C" __global__ void k_nearest(Rows rows, Centers centers, Query query, Products products,
                                     Terms terms, Real tolerance) {
    for (i64 place = warp_index(); place < products.n_rows; place += warp_count()) {
        const i64 index = products.first + place, start = index * query.count;
        const Row row = row_of(rows, index);
        Shortest list{query, query.distances + start, query.indices + start,
                      query.weights ? query.weights[index] : 1, 0};
        const Real reach = FROM_PRODUCTS ? terms.reaches[index] : 0;
        const double norm =
            FROM_PRODUCTS ? widen(terms.norms[index]) * (1.0 - terms.norm_error) : 0;

        // Rounding is monotonic, so a lower bound on the distance gives a lower bound on the key.
        const auto lower_key = [&](int center) {
            double lower = 0;
            if constexpr (FROM_PRODUCTS) {
                const i64 at = place * products.row_stride + center * products.center_stride;
                lower =
                    (norm + score_of(terms, center, reach, products.values[at])) * products.unit;
            } else if constexpr (!SPARSE) {
                const Real sum = estimate(row, centers.values + (i64)center * rows.width, 0, 1);
                lower = sum / tolerance - ESTIMATE_UNDERFLOW;
            }
            return list.key({lower > 0 && lower < infinity() ? lower : 0, center});
        };

        double least = infinity();
        for (int center = lane(); center < centers.count; center += WARP)
            least = min(least, lower_key(center));
        const double first_limit = nth_least(least, query.count);

        double threshold = infinity();
        for (int sweep = 0; sweep < 2; ++sweep) {
            for (int first = 0; first < centers.count; first += WARP) {
                const double lower = lower_key(min(first + lane(), centers.count - 1));
                bool waits =
                    first + lane() < centers.count && (lower <= first_limit) == (sweep == 0);
                while (const u32 lanes = __ballot_sync(ALL_LANES, waits && lower <= threshold)) {
                    const int center = first + __ffs(lanes) - 1;
                    const double distance = distance_to(rows, row, centers, center);
                    // A centre that the user has set to NaN counts as infinitely far.
                    list.insert({distance == distance ? distance : infinity(), center});
                    threshold = list.threshold();
                    waits &= first + lane() != center;
                }
            }
        }

        const bool no_direction =
            query.measure == COSINE && reference_norm(row.values, row.length) == 0;
        for (int rank = lane(); rank < query.count; rank += WARP) {
            list.distances[rank] = no_direction ? 1 : finished(list.distances[rank], query.measure);
            if (query.narrow) store(query.narrow + start + rank, list.distances[rank]);
        }
    }
}
