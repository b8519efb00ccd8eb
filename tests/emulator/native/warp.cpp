// A warp's collectives. The layouts are those of the PTX manual's figures for ldmatrix, m16n8k16
// and m16n8k32; word for word, the last two are the same.
#include <vector>

#include "launch.h"

namespace emulator {
namespace {

template <class Slot>
Slot& slot_of(void* const* slots, int lane) {
    return *(Slot*)slots[lane];
}

}  // namespace

Bits shuffle(Bits value, int source, int line) {
    struct Slot {
        Bits given, received;
        int source;
    } own = {value, 0, source};
    if (source < 0 || source >= WARP) fail("shuffle from lane %d", source);
    meet_warp(
        &own,
        [](void* const* slots) {
            for (int lane = 0; lane < WARP; ++lane) {
                Slot& slot = slot_of<Slot>(slots, lane);
                slot.received = slot_of<Slot>(slots, slot.source).given;
            }
        },
        line);
    return own.received;
}

Word ballot(bool vote, int line) {
    Word own = vote;
    meet_warp(
        &own,
        [](void* const* slots) {
            Word votes = 0;
            for (int lane = 0; lane < WARP; ++lane) votes |= slot_of<Word>(slots, lane) << lane;
            for (int lane = 0; lane < WARP; ++lane) slot_of<Word>(slots, lane) = votes;
        },
        line);
    return own;
}

void load_matrices(Word* words, int count, const void* row, int line) {
    struct Slot {
        Word* words;
        const Word* row;
        int count;
    } own = {words, (const Word*)row, count};
    if (!is_shared(row)) fail("ldmatrix reads shared memory");
    if ((int)place().thread % WARP < 8 * count) touch(row, 16, 16, Access::read);
    meet_warp(
        &own,
        [](void* const* slots) {
            for (int matrix = 0; matrix < slot_of<Slot>(slots, 0).count; ++matrix) {
                Word banks = 0;
                for (int lane = 0; lane < WARP; ++lane) {
                    const Word* row = slot_of<Slot>(slots, 8 * matrix + lane / 4).row;
                    slot_of<Slot>(slots, lane).words[matrix] = row[lane % 4];
                    banks |= 1u << (Bits)(row + lane % 4) / 4 % 32;
                }
                launch->bank_conflicts += ~banks != 0;
            }
        },
        line);
}

void multiply_add(Word* c, const Word* a, Word b0, Word b1, bool integers, int line) {
    struct Slot {
        Word* c;
        const Word* a;
        Word b[2];
        bool integers;
    } own = {c, a, {b0, b1}, integers};
    meet_warp(
        &own,
        [](void* const* slots) {
            Word left[16][8], right[8][8];  // each is [row or column, word of the depth]
            for (int lane = 0; lane < WARP; ++lane) {
                const Slot& slot = slot_of<Slot>(slots, lane);
                const int group = lane / 4, member = lane % 4;
                for (int i = 0; i < 4; ++i)
                    left[group + 8 * (i % 2)][member + 4 * (i / 2)] = slot.a[i];
                for (int i = 0; i < 2; ++i) right[group][member + 4 * i] = slot.b[i];
            }
            const std::vector<Slice> rows(left, left + 16), columns(right, right + 8);
            for (int lane = 0; lane < WARP; ++lane) {
                const Slot& slot = slot_of<Slot>(slots, lane);
                for (int i = 0; i < 4; ++i) {
                    slot.c[i] = add_product(slot.c[i], rows[lane / 4 + 8 * (i / 2)],
                                            columns[lane % 4 * 2 + i % 2], slot.integers);
                }
            }
        },
        line);
}

}  // namespace emulator
