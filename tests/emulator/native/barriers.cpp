// mbarriers and asynchronous copies. A copy spoils its target at once and fills it only when some
// thread waits for it: both extremes of what a GPU may do. Vector clocks then check that each read
// comes after its copy, and each copy after the reads of the one before.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "launch.h"

namespace emulator {
namespace {

constexpr int MOST_BARRIERS = 32;
constexpr Bits STILL_READING = ~0ull;

using Clock = std::array<Bits, MOST_WARPS>;  // each warp's reads before this time are over

struct Copy {
    void* target;
    const void* source;  // none means zeros
    bool generic;        // not the copy engine's, so wgmma sees it only after a proxy fence
};

struct Barrier {
    const Bits* address;
    Word arrivals, missing, phase;
    Clock gathering, released;
    std::vector<Copy> copies;
    Word maker;   // the thread that made it
    bool fenced;  // by that thread since, so that the copy engine sees it
};

struct Piece {
    bool copied, landed, generic;
    Word barrier, phase;  // it has landed for whoever has seen that phase end
    Clock reads;
};

struct Thread {
    std::vector<Copy> copies;
    Clock clock;
    std::array<Word, MOST_BARRIERS> seen, fenced;  // how many of each barrier's phases
};

std::vector<Barrier> barriers;
std::vector<Piece> pieces;
std::vector<Thread> threads;

Thread& own() { return threads[place().thread]; }

Piece& piece_at(const void* address) {
    const long offset = dynamic_offset(address, 1);
    if (offset < 0) fail("stray access to shared memory");
    return pieces[offset / 16];
}

Barrier& barrier_at(const Bits* address) {
    for (Barrier& barrier : barriers) {
        if (barrier.address == address) {
            touch(address, 8, 8, Access::atomic);
            return barrier;
        }
    }
    fail("an mbarrier is used before it is made: a barrier is missing");
}

void join(Clock& clock, const Clock& other) {
    for (int warp = 0; warp < MOST_WARPS; ++warp) clock[warp] = std::max(clock[warp], other[warp]);
}

Copy start_copy(void* target, const void* source, bool real, bool generic) {
    if (is_shared(source) || (Bits)target % 16)
        fail("a copy goes from global to aligned shared memory");
    touch(source, 16, 16, Access::read);
    Piece& piece = piece_at(target);
    if (piece.copied && !piece.landed) fail("two copies race: a wait is missing");
    for (int warp = 0; warp < MOST_WARPS; ++warp) {
        if (piece.reads[warp] && piece.reads[warp] >= own().clock[warp]) {
            fail("a copy overwrites what may still be read: a wait is missing");
        }
    }
    piece = {.copied = true};
    memset(target, POISON, 16);
    return {target, real ? source : nullptr, generic};
}

void end_phase(Barrier& barrier) {
    for (const Copy& copy : barrier.copies) {
        copy.source ? memcpy(copy.target, copy.source, 16) : memset(copy.target, 0, 16);
        const Word index = &barrier - barriers.data();
        piece_at(copy.target) = {true, true, copy.generic, index, barrier.phase};
    }
    barrier.copies.clear();
    barrier.released = barrier.gathering;
    barrier.missing = barrier.arrivals;
    ++barrier.phase;
}

Piece& readable(const void* address) {
    Piece& piece = piece_at(address);
    if (!piece.landed || own().seen[piece.barrier] <= piece.phase) {
        fail("a read may come before its copy: a wait is missing");
    }
    return piece;
}

}  // namespace

void reset_barriers() {
    barriers.clear();
    barriers.reserve(MOST_BARRIERS);
    pieces.assign(launch->dynamic_bytes / 16 + 1, {});
    threads.assign(launch->dynamic_bytes ? launch->threads : 0, {});
}

void check_block_end() {
    for (const Piece& piece : pieces) {
        if (piece.copied && !piece.landed) fail("the block ends with a copy under way");
    }
}

bool touch_copied(const void* address, Access access) {
    if (!piece_at(address).copied) return false;
    if (access != Access::read) fail("a store into a buffer that copies fill");
    const int warp = place().thread / WARP;
    readable(address).reads[warp] = warp_time(warp);
    return true;
}

void begin_wgmma_read(const void* address) {
    Piece& piece = readable(address);
    if (piece.generic && own().fenced[piece.barrier] <= piece.phase) {
        fail("wgmma reads what cp.async wrote: a proxy fence is missing");
    }
    piece.reads[place().thread / WARP] = STILL_READING;
}

void end_wgmma_read(const void* address) {
    const int warp = place().thread / WARP;
    piece_at(address).reads[warp] = warp_time(warp);
}

void copy_async(void* target, const void* source, bool real) {
    own().copies.push_back(start_copy(target, source, real, true));
}

void copy_bulk(void* target, const void* source, Word bytes, const Bits* address) {
    Barrier& barrier = barrier_at(address);
    if (bytes % 16) fail("a bulk copy of %u bytes", bytes);
    if (!barrier.fenced) fail("the copy engine signals a new mbarrier: a proxy fence is missing");
    if (!barrier.missing) fail("a copy joins a phase that is over");
    for (Word at = 0; at < bytes; at += 16) {
        barrier.copies.push_back(
            start_copy((char*)target + at, (const char*)source + at, true, false));
    }
}

void wait_for_copies() {
    if (!own().copies.empty()) fail("only copies that signal an mbarrier are emulated");
}

void init_barrier(Bits* address, Word arrivals) {
    touch(address, 8, 8, Access::write);
    if (barriers.size() == MOST_BARRIERS) fail("too many mbarriers");
    barriers.push_back({address, arrivals, arrivals});
    barriers.back().maker = place().thread;
}

// It vouches for the other lanes' reads only as far as the warp's last collective.
void arrive(const Bits* address) {
    Barrier& barrier = barrier_at(address);
    if (!barrier.missing) end_phase(barrier);
    const int warp = place().thread / WARP;
    own().clock[warp] = warp_time(warp);
    join(barrier.gathering, own().clock);
    --barrier.missing;
}

void arrive_after_copies(const Bits* address) {
    arrive(address);
    auto& copies = barrier_at(address).copies;
    copies.insert(copies.end(), own().copies.begin(), own().copies.end());
    own().copies.clear();
}

void wait_for_phase(const Bits* address, Word parity, int line) {
    struct Slot {
        Barrier* barrier;
        Word parity;
    } slot = {&barrier_at(address), parity};
    const auto ready = [](const void* waiting) {
        const auto [barrier, parity] = *(const Slot*)waiting;
        if (!barrier->missing) end_phase(*barrier);
        return barrier->phase % 2 != parity;
    };
    block_warp(ready, &slot, line);
    own().seen[slot.barrier - barriers.data()] = slot.barrier->phase;
    join(own().clock, slot.barrier->released);
}

void fence_async_proxy() {
    own().fenced = own().seen;
    for (Barrier& barrier : barriers) barrier.fenced |= barrier.maker == place().thread;
}

}  // namespace emulator
