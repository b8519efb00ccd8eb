// The backend's pool of Python threads, as the `Threads` that a kernel takes.
#pragma once

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "common/arguments.h"
#include "common/base.h"
#include "common/threads.h"

namespace gpukm {

inline void run_on_pool(void* map_tasks, size_t n, double nanoseconds, const Threads::Work& work) {
    // After an exception other threads may still be at work, on the caller's local variables.
    struct Loop {
        std::shared_mutex running;
        bool is_open = true;
    };
    const auto loop = std::make_shared<Loop>();
    const std::unique_ptr<Loop, void (*)(Loop*)> closer(loop.get(), [](Loop* each) {
        const std::unique_lock waits(each->running);
        each->is_open = false;
    });
    const auto task = [loop, n, &work](nb::slice slice) {
        const Span span = span_of(slice, n);
        nb::gil_scoped_release unlocked;
        const std::shared_lock runs(loop->running);
        if (loop->is_open) work(span);
    };
    nb::gil_scoped_acquire locked;
    nb::handle(static_cast<PyObject*>(map_tasks))(nb::cpp_function(task), n, nanoseconds);
}

// `map_tasks` is that method of a `CompiledCpu`, and must outlive the result.
inline Threads threads_of(nb::handle map_tasks) { return Threads(run_on_pool, map_tasks.ptr()); }

// For a result that needs the GIL to become Python's.
template <class Work>
auto without_gil(Work work) {
    nb::gil_scoped_release unlocked;
    return work();
}

// A long sequential loop calls this at each step, so that Ctrl-C is noticed.
GPUKM_INLINE void check_signals(size_t step) {
    if (++step % (1 << 19)) return;
    nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals()) throw nb::python_error();
}

}  // namespace gpukm
