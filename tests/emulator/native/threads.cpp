// One fiber to a thread. Blocks, warps and lanes run in a shuffled order, each as far as it can.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "launch.h"

namespace emulator {

Launch* launch;
Bits epoch;

namespace {

enum class State { fresh, ready, at_collective, at_mbarrier, at_barrier, done };

struct Fiber {
    jmp_buf home, paused;
    bool made;
    State state;
    int line;
    void* slot;
    void (*resolve)(void* const*);
    bool (*ready)(const void*);
};

struct {
    alignas(64) char stacks[MOST_THREADS][(32 << 10) + 64];
    alignas(64) char slots[4096];
} private_memory;

Fiber fibers[MOST_THREADS];
Bits warp_times[MOST_WARPS];
Place current;
jmp_buf scheduler, abandon;
std::minstd_rand order;

void fiber_main() {
    if (_setjmp(fibers[current.thread].home)) {
        launch->kernel(private_memory.slots);
        fibers[current.thread].state = State::done;
    }
    _longjmp(scheduler, 1);
}

// Only the first switch needs a context; a jump is far cheaper.
void make_fiber(unsigned thread) {
    current.thread = thread;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = private_memory.stacks[thread];
    context.uc_stack.ss_size = sizeof private_memory.stacks[thread];
    makecontext(&context, fiber_main, 0);
    fibers[thread].made = true;
    if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(unsigned thread) {
    current.thread = thread;
    Fiber& fiber = fibers[thread];
    if (!_setjmp(scheduler)) _longjmp(fiber.state == State::fresh ? fiber.home : fiber.paused, 1);
}

void pause(State state, int line) {
    Fiber& fiber = fibers[current.thread];
    fiber.state = state;
    fiber.line = line;
    if (!_setjmp(fiber.paused)) _longjmp(scheduler, 1);
}

bool together(const Fiber* group, int count) {
    return std::all_of(group, group + count, [&](const Fiber& fiber) {
        return fiber.state == group->state &&
               (fiber.state == State::done || fiber.line == group->line);
    });
}

// Returns whether the warp got any further.
bool run_warp(unsigned first) {
    Fiber* lanes = fibers + first;
    const unsigned flip = order() % WARP;
    for (bool moved = false;; moved = true) {
        current.thread = first;
        if (lanes->state == State::at_barrier || lanes->state == State::done) return moved;
        if (lanes->state == State::at_mbarrier && !lanes->ready(lanes->slot)) return moved;
        for (unsigned lane = 0; lane < WARP; ++lane) resume(first + (lane ^ flip));
        if (!together(lanes, WARP)) fail("divergent warp collective or barrier");
        if (lanes->state != State::at_collective) continue;
        void* slots[WARP];
        for (int lane = 0; lane < WARP; ++lane) slots[lane] = lanes[lane].slot;
        lanes->resolve(slots);
        ++warp_times[first / WARP];
    }
}

void shuffled(std::vector<unsigned>& places, unsigned count) {
    places.resize(count);
    std::iota(places.begin(), places.end(), 0);
    std::shuffle(places.begin(), places.end(), order);
}

void run_block() {
    static std::vector<unsigned> warps;
    reset_shared_memory();
    for (unsigned thread = 0; thread < current.threads; ++thread)
        fibers[thread].state = State::fresh;
    while (true) {
        ++epoch;
        for (bool moved = true; moved;) {
            moved = false;
            shuffled(warps, current.threads / WARP);
            for (unsigned warp : warps) moved |= run_warp(warp * WARP);
        }
        const auto stuck = [](const Fiber& fiber) { return fiber.state == State::at_mbarrier; };
        if (std::any_of(fibers, fibers + current.threads, stuck)) fail("deadlock at an mbarrier");
        if (!together(fibers, current.threads)) fail("divergent barrier");
        if (fibers->state == State::done) return check_block_end();
        for (unsigned thread = 0; thread < current.threads; ++thread)
            fibers[thread].state = State::ready;
    }
}

// CuPy compiles with -ftz=true. The processor's switch flushes doubles too, which a GPU does not.
void flush_subnormals(bool on) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & ~0x8040u) | (on ? 0x8040u : 0));
#elif defined(__aarch64__)
    __builtin_aarch64_set_fpcr((__builtin_aarch64_get_fpcr() & ~(1u << 24)) | on << 24);
#endif
}

}  // namespace

Place place() { return current; }

bool is_private(const void* address) {
    return (Bits)((const char*)address - (const char*)&private_memory) < sizeof private_memory;
}

void barrier(int line) { pause(State::at_barrier, line); }

void meet_warp(void* slot, void (*resolve)(void* const*), int line) {
    fibers[current.thread].slot = slot;
    fibers[current.thread].resolve = resolve;
    pause(State::at_collective, line);
}

void block_warp(bool (*ready)(const void*), const void* slot, int line) {
    fibers[current.thread].slot = (void*)slot;
    fibers[current.thread].ready = ready;
    pause(State::at_mbarrier, line);
}

Bits warp_time(int warp) { return warp_times[warp] + 1; }

void fail(const char* format, ...) {
    va_list values;
    va_start(values, format);
    const int used = vsnprintf(launch->error, 200, format, values);
    va_end(values);
    snprintf(launch->error + used, 56, " in block %u, thread %u", current.block, current.thread);
    _longjmp(abandon, 1);
}

extern "C" void run_launch(Launch* given) {
    static std::vector<unsigned> blocks;
    launch = given;
    current = {0, 0, (unsigned)launch->threads, (unsigned)launch->blocks, (unsigned)launch->layer};
    memcpy(private_memory.slots, launch->slots, launch->slot_bytes);
    for (unsigned thread = 0; thread < launch->threads; ++thread) {
        if (!fibers[thread].made) make_fiber(thread);
    }
    order.seed(launch->seed);
    shuffled(blocks, current.blocks);
    flush_subnormals(true);
    if (!_setjmp(abandon)) {
        for (unsigned block : blocks) {
            current.block = block;
            run_block();
        }
    }
    flush_subnormals(false);
}

}  // namespace emulator
