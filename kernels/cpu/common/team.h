// A kernel's parallel loop, whose tasks the backend's threads share without taking the GIL.
#pragma once

#include <functional>

#include "common/arguments.h"
#include "common/base.h"

namespace gpukm {

// work(items, thread). `thread` is below the backend's number of threads, and no two calls with the
// same one overlap. The calling thread's is 0.
using LoopWork = std::function<void(Span, size_t)>;

// What `CompiledCpu.map_tasks` gets in place of a Python function, and hands to its `Team`.
struct KernelLoop {
    const LoopWork* work;
};

// Runs `work`, without the GIL, on spans that cover n items. `map_tasks` is that method of a
// `CompiledCpu`, and `nanoseconds` an item's estimated time. It throws on Ctrl-C, or if `work`
// does, but only once every thread has left `work`.
inline void run_loop(nb::handle map_tasks, size_t n, double nanoseconds, const LoopWork& work) {
    nb::gil_scoped_acquire locked;
    map_tasks(KernelLoop{&work}, n, nanoseconds);
}

}  // namespace gpukm
