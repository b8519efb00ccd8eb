// Each row's `count` nearest centres, in order, a warp to a row. A key is the reference distance,
// times the row's weight, plus the centre's price.
//
// A lane works out lower bounds on the keys of every 32nd centre. The few least go to the reference
// distance first, and the last key that ranks is then the threshold for the other centres.
// The variant defines FROM_PRODUCTS: if not, the bounds come from direct differences.
#include "common/ranking.cuh"
#include "common/reference.cuh"

struct Query {
    const double* prices;   // [centre], or none
    const double* weights;  // [row], or none
    double* distances;      // [row, rank]
    float* narrow;          // the same in float32, or none
    int* indices;           // [row, rank]
    int count;
    int measure;
};

// A screen's products for rows first to first + n_rows.
struct Products {
    const Real* values;
    i64 row_stride;
    i64 center_stride;
    int first;
    int n_rows;
    double unit;  // the reference distance for a score of one
};

struct Entry {
    double distance;
    int center;
};

// One row's nearest centres so far, in order, in its part of the result.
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

    // A centre with a greater key cannot rank.
    __device__ double threshold() const {
        return filled < query.count ? infinity() : key(at(query.count - 1));
    }

    // A warp's work. Later entries move down by one, 32 at a time and the last ones first.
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

// The least value that `count` of the lanes' values are at most; the greatest, past 32.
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

        // Rounding keeps order, so a bound on the distance gives one on the key.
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
                    // A centre that a user has set to NaN is infinitely far.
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
