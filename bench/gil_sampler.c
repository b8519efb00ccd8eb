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
static double last_sample;

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

// A sample stands for the CPU time since the last one, so a busy machine does not bias the sums.
static void sample(int signal_number) {
    if (!pthread_equal(pthread_self(), sampled_thread)) return;
    const double now = cpu_seconds(), elapsed = now - last_sample;
    last_sample = now;
    if (in_loop && !PyGILState_Check()) return;
    *(in_loop ? &under_gil : &outside_loops) += elapsed;
    PyErr_SetInterruptEx(SIGUSR1);  // Python's handler notes which function it was
}

// From now on, each SIGALRM samples the calling thread.
void start(void) {
    sampled_thread = pthread_self(), last_sample = cpu_seconds();
    outside_loops = under_gil = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = sample, .sa_flags = SA_RESTART}, 0);
}
