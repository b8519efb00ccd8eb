// wgmma with both factors in shared memory, by the PTX manual's "Matrix Descriptor Format" and its
// figure of the accumulators. Each warp does its own 16 rows. The accumulators are spoilt from the
// start of a product until the wait, which is also when shared memory is read.
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "launch.h"

namespace emulator {
namespace {

struct Product {
    Word* c[WARP];
    int columns;
    Bits a, b;
    bool adds, integers;
    int commit;
};

struct Warp {
    std::deque<Product> products;
    std::map<Word*, std::vector<Word>> sums;  // [lane, register], by the first lane's address
    int commits;
    bool fenced;
} warps[MOST_WARPS];

Warp& own() { return warps[place().thread / WARP]; }

// The swizzle works on the address: bits 7 to 9 flip bits 4 to 6.
const char* piece_of(Bits descriptor, int row, int half) {
    if (descriptor >> 62 != 1 || descriptor >> 49 & 7)
        fail("only the 128-byte swizzle is emulated");
    const Bits start = (descriptor & 0x3fff) << 4, stride = (descriptor >> 32 & 0x3fff) << 4;
    const Bits address = start + row / 8 * stride + row % 8 * 128 + half * 16;
    return (const char*)dynamic_shared() + (address ^ (address >> 7 & 7) << 4);
}

// This warp's 16 rows of a, and then b's columns.
void for_each_slice(const Product& product, auto action) {
    const int first_row = place().thread / WARP % 4 * 16;
    for (int i = 0; i < 16 + product.columns; ++i) {
        const Bits matrix = i < 16 ? product.a : product.b;
        const int row = i < 16 ? first_row + i : i - 16;
        action(piece_of(matrix, row, 0), piece_of(matrix, row, 1));
    }
}

void finish(const Product& product, std::vector<Word>& sums) {
    std::vector<Slice> slices;
    for_each_slice(product, [&](const char* low, const char* high) {
        char bytes[32];
        memcpy(bytes, low, 16), memcpy(bytes + 16, high, 16);
        end_wgmma_read(low), end_wgmma_read(high);
        slices.emplace_back(bytes);
    });
    const int count = product.columns / 2;
    for (int at = 0; at < WARP * count; ++at) {
        const int lane = at / count, i = at % count;
        const Slice& row = slices[lane / 4 + i / 2 % 2 * 8];
        const Slice& column = slices[16 + i / 4 * 8 + lane % 4 * 2 + i % 2];
        sums[at] = add_product(product.adds ? sums[at] : 0, row, column, product.integers);
    }
}

}  // namespace

void reset_wgmma() {
    for (Warp& warp : warps) warp = {};
}

void wgmma_fence() { own().fenced = true; }

void wgmma(Word* c, int columns, Bits a, Bits b, bool adds, bool integers, int line) {
    Product given = {{c}, columns, a, b, adds, integers, own().commits};
    meet_warp(
        &given,
        [](void* const* slots) {
            Product product = *(Product*)slots[0];
            const int count = product.columns / 2;
            const auto [sums, first] = own().sums.try_emplace(product.c[0], WARP * count);
            if (first && !own().fenced)
                fail("wgmma follows another use of its registers: a fence is missing");
            for (int lane = 0; lane < WARP; ++lane) {
                const Product& other = *(Product*)slots[lane];
                if (other.a != product.a || other.b != product.b)
                    fail("lanes differ in their descriptors");
                product.c[lane] = other.c[0];
                if (first) memcpy(&sums->second[lane * count], other.c[0], 4 * count);
                memset(other.c[0], POISON, 4 * count);
            }
            for_each_slice(product, [](const char* low, const char* high) {
                begin_wgmma_read(low), begin_wgmma_read(high);
            });
            own().products.push_back(product);
        },
        line);
}

void wgmma_commit() {
    meet_warp(
        nullptr, [](void* const*) { ++own().commits; }, 0);
}

void wgmma_wait(int pending, int line) {
    meet_warp(
        &pending,
        [](void* const* slots) {
            Warp& warp = own();
            const int end = warp.commits - *(int*)slots[0];
            for (; !warp.products.empty() && warp.products.front().commit < end;
                 warp.products.pop_front()) {
                const Product& product = warp.products.front();
                std::vector<Word>& sums = warp.sums[product.c[0]];
                finish(product, sums);
                const int count = product.columns / 2;
                for (int lane = 0; lane < WARP; ++lane)
                    memcpy(product.c[lane], &sums[lane * count], 4 * count);
            }
            for (const Product& product : warp.products) {
                for (Word* c : product.c) memset(c, POISON, 2 * product.columns);
            }
            if (warp.products.empty()) warp.sums.clear(), warp.fenced = false;
        },
        line);
}

}  // namespace emulator
