// The search in which each dense row meets only the centres of the groups that it probes.
// gpukm/backends/group_search.py is the twin.
//
// A *visit* is one probe of one row. The visits are listed by group, so that a warp's rows share a
// tile of centres. Each pair's direct estimate is stored, and the reference distance then decides
// among those that the estimates leave.
#include "common/simt_tile.cuh"
#include "neighbors/questions.cuh"

struct Groups {
    const int* members;  // [tile of centres, TILE_CENTERS]: the centres' indices, padded with -1
    const int* offsets;  // [group]: its first tile
    int count;
};

struct Visits {
    const int* probes;  // [row, probe]: the group, or -1
    u32* ranks;         // [visit]: its place among those of its group
    u32* sizes;         // [group]: its visits; then, its first place in `listed`
    u32* total;         // the places that `listed` uses
    int* listed;        // each group's visits, padded with -1 to a multiple of WARP_ROWS
    Real* estimates;    // [visit, stride]
    int each;           // probes a row
    int stride;
};

extern "C" __global__ void lay_out_groups(Groups groups, const Real* __restrict__ centers,
                                          int width, Real* vectors) {
    const i64 size = (i64)groups.offsets[groups.count] * width * TILE_CENTERS;
    for (i64 place = thread_index(); place < size; place += thread_count()) {
        const i64 line = place / TILE_CENTERS;
        const i64 center = groups.members[line / width * TILE_CENTERS + place % TILE_CENTERS];
        vectors[place] = center < 0 ? 0 : centers[center * width + line % width];
    }
}

extern "C" __global__ void count_visits(Visits visits, int count) {
    for (i64 visit = thread_index(); visit < count; visit += thread_count()) {
        const int group = visits.probes[visit];
        if (group >= 0) visits.ranks[visit] = atomicAdd(visits.sizes + group, 1u);
    }
}

// The groups' lists may come in any order.
extern "C" __global__ void place_groups(Visits visits, int count) {
    for (i64 group = thread_index(); group < count; group += thread_count()) {
        const u32 places = (visits.sizes[group] + WARP_ROWS - 1) / WARP_ROWS * WARP_ROWS;
        if (places) visits.sizes[group] = atomicAdd(visits.total, places);
    }
}

extern "C" __global__ void list_visits(Visits visits, int count) {
    for (i64 visit = thread_index(); visit < count; visit += thread_count()) {
        const int group = visits.probes[visit];
        if (group >= 0) visits.listed[visits.sizes[group] + visits.ranks[visit]] = visit;
    }
}

// One warp per WARP_ROWS visits of one group. Padding repeats the first visit, and stores nothing.
extern "C" __global__ void screen_visits(Visits visits, Groups groups, Rows rows,
                                         const Real* __restrict__ vectors) {
    for (i64 item = warp_index(); item < *visits.total / WARP_ROWS; item += warp_count()) {
        const int* listed = visits.listed + item * WARP_ROWS;
        const int group = visits.probes[listed[0]], first = groups.offsets[group];
        int own_visits[THREAD_ROWS];
        Row own[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; ++i) {
            own_visits[i] = listed[lane() / QUAD + i * QUADS];
            own[i] = row_of(rows, (own_visits[i] < 0 ? listed[0] : own_visits[i]) / visits.each);
        }
        for (int tile = first; tile < groups.offsets[group + 1]; ++tile) {
            Real sums[THREAD_ROWS][LANE_SLOTS] = {};
            add_terms(own, vectors + (i64)tile * rows.width * TILE_CENTERS, 1, sums);
            const int start = (tile - first) * TILE_CENTERS + 4 * (lane() % QUAD);
#pragma unroll
            for (int i = 0; i < THREAD_ROWS; ++i) {
                if (own_visits[i] < 0) continue;
                Real* estimates = visits.estimates + (i64)own_visits[i] * visits.stride + start;
#pragma unroll
                for (int slot = 0; slot < LANE_SLOTS; slot += 4) {
                    const Real* four = sums[i] + slot;
                    *(FourSlots*)(estimates + slot * QUAD) = {{four[0], four[1], four[2], four[3]}};
                }
            }
        }
    }
}

// Calls visit(estimate, centre) in every lane, for each tile that the row meets. Padding has the
// centre -1. A lane always gets the same estimates.
template <class Visit>
__device__ inline void for_each_tile(const Visits& visits, const Groups& groups, i64 row,
                                     Visit visit) {
    static_assert(TILE_CENTERS == WARP, "a lane takes one centre of a tile");
    for (i64 own = row * visits.each; own < (row + 1) * visits.each; ++own) {
        const int group = visits.probes[own];
        if (group < 0) continue;
        Real* estimate = visits.estimates + own * visits.stride + lane();
        for (i64 tile = groups.offsets[group]; tile < groups.offsets[group + 1]; ++tile) {
            visit(*estimate, groups.members[tile * WARP + lane()]);
            estimate += WARP;
        }
    }
}

// One warp per row. It first rechecks the `count` least estimates, which gives nearly the final
// limit, and makes those negative. Then it rechecks any others within the limit.
extern "C" __global__ void recheck_visits(Nearest question, Visits visits, Groups groups, Rows rows,
                                          Centers centers, Real tolerance) {
    for (i64 index = warp_index(); index < rows.count; index += warp_count()) {
        const Row row = row_of(rows, index);
        const auto recheck = [&](int holder, int own_center) {
            const int center = __shfl_sync(ALL_LANES, own_center, holder);
            const double distance = distance_to(rows, row, centers, center);
            if (lane() == 0) record(question, index, center, distance);
            __syncwarp();  // every lane sees what was recorded
        };
        for (int left = question.count; left; --left) {
            Real least = infinity(), *place = nullptr;
            int nearest = -1;
            for_each_tile(visits, groups, index, [&](Real& estimate, int center) {
                if (center >= 0 && estimate >= 0 && estimate < least)
                    least = estimate, place = &estimate, nearest = center;
            });
            const Real overall = warp_min(least);
            const u32 holders = __ballot_sync(ALL_LANES, nearest >= 0 && least == overall);
            if (!holders) break;
            if (lane() == __ffs(holders) - 1) *place = -1;
            recheck(__ffs(holders) - 1, nearest);
        }
        for_each_tile(visits, groups, index, [&](Real estimate, int center) {
            const Real limit = estimate_limit(limit_of(question, index), tolerance);
            const bool is_left = center >= 0 && estimate >= 0 && estimate <= limit;
            for (u32 lanes = __ballot_sync(ALL_LANES, is_left); lanes; lanes &= lanes - 1)
                recheck(__ffs(lanes) - 1, center);
        });
    }
}
