// The threads that run a `KernelLoop`.
//
// They belong to the backend's Python pool, but stay in `serve` from one loop to the next. Handing
// out tasks from Python would take the GIL for each task, which caps the gain from many threads.

#include "common/team.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "common/arguments.h"
#include "common/base.h"

namespace gpukm {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kSpinTime = 100us;  // the usual gap between two loops; waking a thread takes longer
constexpr auto kIdleTime = 50ms;   // then a helper goes back to the pool, so none can block an exit
constexpr auto kPollTime = 10ms;

// Returns whether `condition` came true within kSpinTime.
template <class Condition>
bool spin_until(Condition condition) {
    for (const auto end = Clock::now() + kSpinTime; !condition(); std::this_thread::yield())
        if (Clock::now() > end) return false;
    return true;
}

class Team {
   public:
    explicit Team(size_t threads) : threads_(threads) {}

    // Returns how many more calls of `serve` must be started, for there to be so many helpers.
    size_t enlist(size_t helpers) {
        const std::lock_guard lock(mutex_);
        loops_ += helpers > 0;  // or an idle helper could leave just before the loop opens
        const size_t before = std::exchange(enlisted_, std::max(enlisted_, helpers));
        return enlisted_ - before;
    }

    // Helps with each loop, until `dismiss` ends this shift or there has been no loop for a while.
    void serve(u64 shift) {
        for (u64 seen = 0; wait_for_loop(shift, seen);) {
            seen = loops_;
            // `close` first clears `is_open_` and then reads `inside_`, so one sees the other.
            inside_++;
            if (const size_t thread = is_open_ ? joined_++ : threads_; thread < threads_)
                take_tasks(thread, [] {});
            inside_--;
        }
    }

    u64 shift() const { return shift_; }

    void dismiss() {
        const std::lock_guard lock(mutex_);
        shift_++, enlisted_ = 0;
        wake_.notify_all();
    }

    // The calling thread takes tasks too, and between them calls `poll`, which may throw.
    void run(const LoopWork& work, size_t n, size_t task_items, nb::handle poll) {
        auto next_poll = Clock::now() + kPollTime;
        const auto poll_if_due = [&] {
            if (Clock::now() < next_poll) return;
            nb::gil_scoped_acquire locked;
            poll();
            next_poll = Clock::now() + kPollTime;
        };
        if (n <= task_items || is_running_.exchange(true)) {  // another loop may have the helpers
            for (size_t first = 0; first < n; first += task_items)
                work({first, std::min(n, first + task_items)}, 0), poll_if_due();
            return;
        }
        open(work, n, task_items);
        take_tasks(0, poll_if_due);
        close();
        const std::exception_ptr error = std::exchange(error_, nullptr);
        is_running_ = false;
        if (error) std::rethrow_exception(error);
    }

   private:
    bool wait_for_loop(u64 shift, u64 seen) {
        const auto has_news = [&] { return loops_ != seen || shift_ != shift; };
        if (!spin_until(has_news)) {
            std::unique_lock lock(mutex_);
            if (!wake_.wait_for(lock, kIdleTime, has_news))
                return enlisted_ -= enlisted_ > 0, false;
        }
        return shift_ == shift;
    }

    void open(const LoopWork& work, size_t n, size_t task_items) {
        work_ = &work, n_ = n, task_items_ = task_items, next_ = 0, joined_ = 1;
        is_open_ = true;
        const std::lock_guard lock(mutex_);
        loops_++;
        const size_t wanted = (n - 1) / task_items;
        if (wanted >= enlisted_) return wake_.notify_all();
        for (size_t helper = 0; helper < wanted; helper++) wake_.notify_one();
    }

    template <class Poll>
    void take_tasks(size_t thread, Poll poll) {
        try {
            for (size_t first; (first = next_.fetch_add(task_items_)) < n_; poll())
                (*work_)({first, std::min(n_, first + task_items_)}, thread);
        } catch (...) {
            next_ = n_;
            const std::lock_guard lock(mutex_);
            if (!error_ || thread == 0) error_ = std::current_exception();
        }
    }

    void close() {
        is_open_ = false;
        if (spin_until([&] { return inside_ == 0; })) return;
#ifdef _WIN32  // its shortest sleep lasts up to 16 ms, which is longer than most loops
        while (inside_) std::this_thread::yield();
#else
        while (inside_) std::this_thread::sleep_for(20us);
#endif
    }

    const size_t threads_;
    std::mutex mutex_;  // guards `enlisted_`, `error_` and `wake_`'s condition
    std::condition_variable wake_;
    size_t enlisted_ = 0;
    std::atomic<u64> shift_ = 0, loops_ = 0;
    // The current loop.
    const LoopWork* work_ = nullptr;
    size_t n_ = 0, task_items_ = 1;
    std::exception_ptr error_;
    std::atomic<bool> is_running_ = false, is_open_ = false;
    std::atomic<size_t> next_ = 0, joined_ = 0, inside_ = 0;
};

}  // namespace

void define_team(nb::module_ m) {
    using Unlocked = nb::call_guard<nb::gil_scoped_release>;
    nb::class_<KernelLoop>(m, "KernelLoop");
    nb::class_<Team>(m, "Team")
        .def(nb::init<size_t>())
        .def_prop_ro("shift", &Team::shift)
        .def("enlist", &Team::enlist)
        .def("serve", &Team::serve, Unlocked())
        .def("dismiss", &Team::dismiss)
        .def("run", [](Team& self, KernelLoop loop, size_t n, size_t task_items, nb::handle poll) {
            require(task_items > 0, "a task needs an item");
            nb::gil_scoped_release unlocked;
            self.run(*loop.work, n, task_items, poll);
        });
}

}  // namespace gpukm
