// The launch in progress, as the parts of the runtime share it. compiler.py fills it in.
#include "runtime.h"

namespace emulator {

constexpr int WARP = 32;
constexpr int MOST_THREADS = 1024;
constexpr int POISON = 0xfb;  // a large negative number in every signed type

struct Range {
    const char *begin, *end;
};

struct Launch {
    void (*kernel)(const char* slots);
    const char* slots;
    const Range* arrays;  // all the global memory that it was given
    char *shared_begin, *shared_end;
    Bits slot_bytes, array_count, blocks, threads, dynamic_bytes, seed;
    Bits bytes_read, bytes_written, bank_conflicts;
    char error[256];
};

extern Launch* launch;
extern Bits epoch;  // goes up with every barrier and block

bool is_private(const void* address);  // a stack or a parameter
void reset_shared_memory();

}  // namespace emulator
