// The centres that a screen could not rule out for a row.
//
// A quad of four lanes shares a row, each lane with two of every eight centres, as tensor cores
// deliver them. A group is QUAD * SLOTS consecutive centres, so a lane has SLOTS slots in each.
#include "common/common.cuh"

constexpr int QUAD = 4, SLOTS = 16, GROUP = QUAD * SLOTS;
static_assert(SLOTS <= 16 && SLOTS % 2 == 0, "slots come in pairs, and their mask has 16 bits");

__device__ inline int center_at(int group, int slot, int member) {
    return group * GROUP + slot / 2 * 8 + member * 2 + slot % 2;
}

// One lane's part: some of its slots, in one group, in two, or in all. So it can name any number
// of centres, and may name some past the last.
struct Shortlist {
    static constexpr u32 EVERY_GROUP = 0xffffff;
    u64 bits;

    __device__ static Shortlist of(u32 slots, u64 first_group, u64 second_group) {
        return {slots | first_group << 16 | second_group << 40};
    }
    __device__ static Shortlist of_every_group(u32 slots) { return of(slots, EVERY_GROUP, 0); }

    __device__ u32 slots() const { return bits & 0xffff; }
    __device__ u32 group(int i) const { return bits >> (16 + 24 * i) & EVERY_GROUP; }

    __device__ int length(int centers) const {
        const int listed = group(0) == group(1) ? 1 : 2, all = (centers - 1) / GROUP + 1;
        return __popc(slots()) * (group(0) == EVERY_GROUP ? all : listed);
    }

    __device__ int center(int place, int member) const {
        const int count = __popc(slots()), nth_group = place / count;
        u32 left = slots();
        for (int skipped = 0; skipped < place % count; ++skipped) left &= left - 1;
        const int chosen = group(0) == EVERY_GROUP ? nth_group : group(nth_group);
        return center_at(chosen, __ffs(left) - 1, member);
    }
};
