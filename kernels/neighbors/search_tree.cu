// Answers a Question of questions.cuh by walking a k-d tree. A warp walks the tree with one
// query per lane, and enters a node if any lane needs it.
//
// Parameter: WIDTH, a power of two up to 32. Points are padded with zeros to that many columns.
#include "common/reference.cuh"
#include "neighbors/questions.cuh"

struct Tree {
    const double* points;  // [place, WIDTH], padded to whole leaves
    const double* boxes;   // [node, low or high, WIDTH]
};

struct Batch {
    const double* points;  // [index, WIDTH]
    const int* queries;    // [index]: the query that this point is; null if query = index
    int count;
};

struct alignas(16) Point {
    double at[WIDTH];
};

// Sums term_of(difference(column)) over the columns FIRST, FIRST + STRIDE, ... in one thread. It
// adds in the same tree order as the warp of the reference distance, whose lanes from WIDTH on
// would only add zeros, so it gives the same bits.
template <int FIRST = 0, int STRIDE = 1, class Difference>
__device__ inline double folded(Difference difference) {
    if constexpr (STRIDE == WIDTH) {
        return term_of(difference(FIRST));
    } else {
        return joined(folded<FIRST, 2 * STRIDE>(difference),
                      folded<FIRST + STRIDE, 2 * STRIDE>(difference));
    }
}

__device__ inline double point_distance(const Point& query, const Tree& tree, i64 place) {
    const Point point = ((const Point*)tree.points)[place];
    return folded([&](int i) { return query.at[i] - point.at[i]; });
}

// The distance to the nearest point of a node's box. Every rounding step is monotonic, so this is a
// lower bound on the reference distance of each point in the box, with no tolerance needed.
__device__ inline double box_distance(const Point& query, const Tree& tree, i64 node) {
    const Point* box = (const Point*)tree.boxes + 2 * node;
    const Point low = box[0], high = box[1];
    return folded(
        [&](int i) { return max(max(low.at[i] - query.at[i], query.at[i] - high.at[i]), 0.0); });
}

// Compares a query with the 32 points of a leaf, and returns its new limit. All 32 distances are
// computed first, without divergence; then each lane records only those within its limit.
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
        if (distance <= limit && wants(question, query, range_of_row(places, place))) {
            record(question, query, places.rows[place], distance);
            limit = limit_of(question, query);
        }
    }
    return limit_of(question, query);  // other queries may have lowered it too
}

// A depth-first walk without a stack: bit h of `pending` is set if the sibling of the current
// node's ancestor at height h has yet to be visited. Of two children, the warp first enters the one
// that is nearer for most of the lanes that need their parent. One thread per query.
extern "C" __global__ void search_tree(Question question, Tree tree, Places places, Batch batch) {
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
            wants(question, query, range_of_node(places.summaries, node, first, end));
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
