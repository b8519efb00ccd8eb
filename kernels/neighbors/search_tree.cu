// Answers the questions of questions.cuh for rows of few columns. A warp walks the k-d tree with a
// query in each lane, and enters a node if any lane needs it. The variant defines WIDTH, a power of
// two up to 32, to which points are padded with zeros.
#include "common/reference.cuh"
#include "neighbors/questions.cuh"

struct Tree {
    const double* points;  // [place, WIDTH], in whole leaves
    const double* boxes;   // [node, low or high, WIDTH]
};

struct Batch {
    const double* points;  // [index, WIDTH]
    const int* queries;    // [index], or none if they are in order
    int count;
};

struct alignas(16) Point {
    double at[WIDTH];
};

// Columns FIRST, FIRST + STRIDE, ... as the reference distance adds them. Its other lanes are zero.
template <int FIRST = 0, int STRIDE = 1, class Difference>
__device__ inline double folded(Difference difference) {
    if constexpr (STRIDE == WIDTH) {
        return term_of(difference(FIRST));
    } else {
        return add(folded<FIRST, 2 * STRIDE>(difference),
                   folded<FIRST + STRIDE, 2 * STRIDE>(difference));
    }
}

__device__ inline double point_distance(const Point& query, const Tree& tree, i64 place) {
    const Point point = ((const Point*)tree.points)[place];
    return folded([&](int i) { return query.at[i] - point.at[i]; });
}

// Rounding keeps order at every step, so no point in the box has a lower reference distance.
__device__ inline double box_distance(const Point& query, const Tree& tree, i64 node) {
    const Point* box = (const Point*)tree.boxes + 2 * node;
    const Point low = box[0], high = box[1];
    return folded(
        [&](int i) { return max(max(low.at[i] - query.at[i], query.at[i] - high.at[i]), 0.0); });
}

// All the distances come first, without a branch, and then each lane goes over its own hits.
// Returns the query's new limit.
template <class Question>
__device__ inline double scan_leaf(const Question& question, int query, const Point& point,
                                   double limit, const Tree& tree, const Places& places,
                                   int first) {
    u32 hits = 0;
#pragma unroll(WIDTH > 4 ? 2 : 8)
    for (int i = 0; i < WARP; ++i)
        hits |= u32(point_distance(point, tree, first + i) <= limit) << i;
    if (places.count - first < WARP) hits &= (1u << (places.count - first)) - 1;
    for (; hits && limit >= 0; hits &= hits - 1) {
        const int place = first + __ffs(hits) - 1;
        const double distance = point_distance(point, tree, place);
        if (distance <= limit && wants(question, query, group_of_row(places, place))) {
            record(question, query, places.rows[place], distance);
            limit = limit_of(question, query);
        }
    }
    return limit_of(question, query);  // other queries may have lowered it too
}

// Depth first, without a stack: bit h of `pending` says that the ancestor of height h has a sibling
// to visit. Of two children, the one that is nearer for most lanes goes first. The launch has a
// thread for each query.
template <class Question>
__device__ inline void search_tree(const Question& question, const Tree& tree, const Places& places,
                                   const Batch& batch) {
    const int index = min(thread_index(), (i64)batch.count - 1);
    const int query = batch.queries ? batch.queries[index] : index;
    const Point point = ((const Point*)batch.points)[index];
    double limit = thread_index() < batch.count ? limit_of(question, query) : ANSWERED;
    int node = 1, height = places.height;
    u32 pending = 0;
    while (true) {
        const i64 first = (i64)((node << height) - (1 << places.height)) * WARP;
        const i64 end = first + ((i64)WARP << height);
        const bool needs =
            first < places.count && box_distance(point, tree, node) <= limit &&
            wants(question, query, group_of_node(places.summaries, node, first, end));
        const u32 needing = __ballot_sync(ALL_LANES, needs);
        if (needing && height) {
            const bool right =
                box_distance(point, tree, 2 * node + 1) < box_distance(point, tree, 2 * node);
            const int votes = __popc(__ballot_sync(ALL_LANES, right) & needing);
            node = 2 * node + (2 * votes > __popc(needing));
            pending |= 1u << --height;
            continue;
        }
        if (needs) limit = scan_leaf(question, query, point, limit, tree, places, first);
        if (!pending || !__ballot_sync(ALL_LANES, limit >= 0)) return;
        const int next_height = __ffs(pending) - 1;
        node = node >> (next_height - height) ^ 1;
        height = next_height;
        pending &= pending - 1;
    }
}

extern "C" __global__ void tree_weight_within(WeightWithin question, Tree tree, Places places,
                                              Batch batch) {
    search_tree(question, tree, places, batch);
}

extern "C" __global__ void tree_components(Components question, Tree tree, Places places,
                                           Batch batch) {
    search_tree(question, tree, places, batch);
}

extern "C" __global__ void tree_least_label(LeastLabel question, Tree tree, Places places,
                                            Batch batch) {
    search_tree(question, tree, places, batch);
}

extern "C" __global__ void tree_nearest(Nearest question, Tree tree, Places places, Batch batch) {
    search_tree(question, tree, places, batch);
}

extern "C" __global__ void tree_nearest_outside(NearestOutside question, Tree tree, Places places,
                                                Batch batch) {
    search_tree(question, tree, places, batch);
}
