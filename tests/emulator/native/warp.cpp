// A warp's collectives. The layouts are those of the PTX manual's figures for ldmatrix and
// m16n8k16.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "launch.h"

namespace emulator {
namespace {

template <class Slot>
Slot& slot_of(void* const* slots, int lane) {
    return *(Slot*)slots[lane];
}

double power_below(double value) {
    return std::bit_cast<double>(std::bit_cast<Bits>(value) & 0x7ffull << 52);
}

// As coarse as the coarsest tensor cores: eight products at a time are aligned to the largest term
// and cut to 25 bits, and their sum is cut to a float.
float accumulate(float c, const float* a, const float* b) {
    double terms[9] = {c}, largest = std::fabs(c), sum = 0;
    for (int i = 0; i < 8; ++i) {
        terms[i + 1] = (double)a[i] * b[i];
        largest = std::max(largest, std::fabs(terms[i + 1]));
    }
    if (largest == 0) return 0;
    const double unit = power_below(largest) * 0x1p-24, per_unit = 1 / unit;
    for (double term : terms) sum += std::trunc(term * per_unit);
    return std::bit_cast<double>(std::bit_cast<Bits>(sum * unit) >> 29 << 29);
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

void multiply_add(float* c, const Word* a, Word b0, Word b1, int line) {
    struct Slot {
        float* c;
        const Word* a;
        Word b[2];
    } own = {c, a, {b0, b1}};
    meet_warp(
        &own,
        [](void* const* slots) {
            float left[16][16], right[8][16];  // each is [row or column, depth]
            for (int lane = 0; lane < WARP; ++lane) {
                const Slot& slot = slot_of<Slot>(slots, lane);
                const int group = lane / 4, member = lane % 4;
                for (int i = 0; i < 8; ++i) {
                    const float value = half_to_float(slot.a[i / 2] >> 16 * (i % 2));
                    left[group + 8 * (i / 2 % 2)][2 * member + i % 2 + 8 * (i / 4)] = value;
                }
                for (int i = 0; i < 4; ++i) {
                    right[group][2 * member + i % 2 + 8 * (i / 2)] =
                        half_to_float(slot.b[i / 2] >> 16 * (i % 2));
                }
            }
            for (int lane = 0; lane < WARP; ++lane) {
                for (int i = 0; i < 4; ++i) {
                    const float *row = left[lane / 4 + 8 * (i / 2)],
                                *column = right[lane % 4 * 2 + i % 2];
                    float& sum = slot_of<Slot>(slots, lane).c[i];
                    sum = accumulate(accumulate(sum, row, column), row + 8, column + 8);
                }
            }
        },
        line);
}

}  // namespace emulator
