// Checks every load and store. Kernels are compiled with -fsanitize=thread, which calls the hooks
// at the end of this file; the sanitizer's own library is not linked.
#include <cstring>
#include <initializer_list>

#include "launch.h"

namespace emulator {
namespace {

constexpr int MOST_STATIC = 48 << 10;
constexpr int SEVERAL = -1;

struct Visit {
    Bits epoch;
    int thread;
};

alignas(1024) char dynamic_memory[MOST_DYNAMIC];
Visit visits[(MOST_STATIC + MOST_DYNAMIC) / 4][3];  // [word of shared memory, kind of access]

// -1 outside shared memory.
long shared_offset(const char* begin, unsigned long size) {
    if (begin >= launch->shared_begin && begin + size <= launch->shared_end) {
        return begin - launch->shared_begin;
    }
    const bool dynamic =
        begin >= dynamic_memory && begin + size <= dynamic_memory + launch->dynamic_bytes;
    return dynamic ? MOST_STATIC + (begin - dynamic_memory) : -1;
}

// Between two barriers, threads may share a word only if all read it, or all use atomics.
void visit_word(Visit (&word)[3], Access access) {
    const int thread = place().thread;
    for (Access other : {Access::read, Access::write, Access::atomic}) {
        const Visit& visit = word[(int)other];
        const bool conflicts = other != access || access == Access::write;
        if (conflicts && visit.epoch == epoch && visit.thread != thread) {
            fail("shared-memory race: a barrier is missing");
        }
    }
    Visit& own = word[(int)access];
    own = {epoch, own.epoch == epoch && own.thread != thread ? SEVERAL : thread};
}

bool is_given(const char* begin, unsigned long size) {
    static Bits recent;
    for (Bits tried = 0; tried < launch->array_count; ++tried, ++recent) {
        if (recent >= launch->array_count) recent = 0;
        const Range& array = launch->arrays[recent];
        if (begin >= array.begin && begin + size <= array.end) return true;
    }
    return false;
}

}  // namespace

void reset_shared_memory() {
    memset(launch->shared_begin, POISON, launch->shared_end - launch->shared_begin);
    memset(dynamic_memory, POISON, launch->dynamic_bytes);
    reset_barriers();
    reset_wgmma();
}

void* dynamic_shared() { return dynamic_memory; }

long dynamic_offset(const void* address, unsigned long size) {
    const long offset = shared_offset((const char*)address, size);
    return offset < MOST_STATIC ? -1 : offset - MOST_STATIC;
}

bool is_shared(const void* address) { return shared_offset((const char*)address, 1) >= 0; }

void touch(const void* address, unsigned long size, unsigned long alignment, Access access) {
    if (is_private(address)) return;
    if ((Bits)address & (alignment - 1)) fail("misaligned access of %lu bytes", size);
    if (const long offset = shared_offset((const char*)address, size); offset >= 0) {
        if (offset >= MOST_STATIC && touch_copied(address, access)) return;
        for (Bits word = offset / 4; word * 4 < offset + size; ++word)
            visit_word(visits[word], access);
    } else if (is_given((const char*)address, size)) {
        (access == Access::read ? launch->bytes_read : launch->bytes_written) += size;
    } else {
        fail("stray %s of %lu bytes", access == Access::read ? "read" : "write", size);
    }
}

Bits atomic_add(void* address, Bits value, int size) {
    touch(address, size, size, Access::atomic);
    Bits old = 0;
    memcpy(&old, address, size);
    value += old;
    memcpy(address, &value, size);
    return old;
}

Bits atomic_max(Bits* address, Bits value) {
    touch(address, 8, 8, Access::atomic);
    const Bits old = *address;
    *address = value > old ? value : old;
    return old;
}

#define HOOKS(kind)                                                      \
    void __tsan_##kind##1(void* at) { touch(at, 1, 1, Access::kind); }   \
    void __tsan_##kind##2(void* at) { touch(at, 2, 2, Access::kind); }   \
    void __tsan_##kind##4(void* at) { touch(at, 4, 4, Access::kind); }   \
    void __tsan_##kind##8(void* at) { touch(at, 8, 8, Access::kind); }   \
    void __tsan_##kind##16(void* at) { touch(at, 16, 8, Access::kind); } \
    void __tsan_##kind##_range(void* at, unsigned long size) { touch(at, size, 1, Access::kind); }

extern "C" {
HOOKS(read)
HOOKS(write)
void __tsan_init() {}
}

}  // namespace emulator
