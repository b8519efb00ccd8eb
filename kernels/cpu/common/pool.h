// The backend's pool of Python threads, as the `Threads` that a kernel takes.
#pragma once

#include "common/arguments.h"
#include "common/base.h"
#include "common/team.h"
#include "common/threads.h"

namespace gpukm {

inline void run_on_pool(void* map_tasks, size_t n, double nanoseconds, const Threads::Work& work) {
    run_loop(static_cast<PyObject*>(map_tasks), n, nanoseconds,
             [&](Span span, size_t) { work(span); });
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
