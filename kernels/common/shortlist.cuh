// A row's shortlist: the centres that a screen could not rule out, encoded in 4 x 64 bits.
//
// The encoding follows the tensor cores' accumulator layout. Four adjacent lanes, a *quad*, share a
// row, and each lane holds two of every eight centres. So of each *group* of 64 consecutive
// centres, a lane holds 16, which are its *slots*:
//
//   centre in the group   0 1 2 3 4 5 6 7   8 9 10 11 12 13 14 15   ...   62 63
//   lane of the quad      0 0 1 1 2 2 3 3   0 0  1  1  2  2  3  3   ...    3  3
//   slot                  0 1 0 1 0 1 0 1   2 3  2  3  2  3  2  3   ...   14 15
#include "common/common.cuh"

constexpr int QUAD = 4, SLOTS = 16, GROUP = QUAD * SLOTS;
static_assert(SLOTS <= 16 && SLOTS % 2 == 0, "slots come in pairs, and their mask has 16 bits");

// The centre in this slot of this group, for lane `member` (0 to 3) of the quad.
__device__ inline int center_at(int group, int slot, int member) {
    return group * GROUP + slot / 2 * 8 + member * 2 + slot % 2;
}

// One lane's part of a shortlist: a 16-bit mask of slots, then two 24-bit group numbers. It stands
// for the masked slots in both groups (which may be the same), or in every group. The last group
// may be partial, so readers must skip centres past the last.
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

    // The centre at index `place` of this list, where 0 <= place < length().
    __device__ int center(int place, int member) const {
        const int count = __popc(slots()), nth_group = place / count;
        u32 left = slots();
        for (int skipped = 0; skipped < place % count; ++skipped) left &= left - 1;
        const int chosen = group(0) == EVERY_GROUP ? nth_group : group(nth_group);
        return center_at(chosen, __ffs(left) - 1, member);
    }
};
