// A sampling profiler that adds up the CPU time in which other threads could not have worked:
// that outside the parallel loops, and that under the GIL inside them. Python cannot sample this
// itself, as it runs only while it holds the GIL.

#include <pthread.h>
#include <signal.h>
#include <time.h>

int PyGILState_Check(void);
int PyErr_SetInterruptEx(int signal_number);

volatile int in_loop;
volatile double outside_loops, under_gil;  // seconds

static pthread_t sampled_thread;
static double last_cpu, last_wall;
static volatile double* last_total;  // what the last sample added to; null if it was parallel

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

// A sample stands for the CPU time since the last one. If the thread had to wait in between, the
// signal arrives where it was suspended, which is too often a system call between two loops. Such a
// sample counts as the last one did.
static void sample(int signal_number) {
    if (!pthread_equal(pthread_self(), sampled_thread)) return;
    const double cpu = seconds(CLOCK_THREAD_CPUTIME_ID), wall = seconds(CLOCK_MONOTONIC);
    const double elapsed = cpu - last_cpu, waited = wall - last_wall - elapsed;
    last_cpu = cpu, last_wall = wall;
    if (waited < 5e-5) last_total = !in_loop ? &outside_loops : PyGILState_Check() ? &under_gil : 0;
    if (!last_total) return;
    *last_total += elapsed;
    PyErr_SetInterruptEx(SIGUSR1);  // Python's handler notes which function it was
}

// From now on, each SIGALRM samples the calling thread.
void start(void) {
    sampled_thread = pthread_self();
    last_cpu = seconds(CLOCK_THREAD_CPUTIME_ID), last_wall = seconds(CLOCK_MONOTONIC);
    outside_loops = under_gil = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = sample, .sa_flags = SA_RESTART}, 0);
}
