// The launch in progress, as the parts of the runtime share it. compiler.py fills it in.
#include "runtime.h"

namespace emulator {

constexpr int WARP = 32;
constexpr int MOST_THREADS = 1024;
constexpr int MOST_WARPS = MOST_THREADS / WARP, MOST_DYNAMIC = 228 << 10;
constexpr int POISON = 0xfb;  // a large negative number in every signed type

struct Range {
    const char *begin, *end;
};

struct Launch {
    void (*kernel)(const char* slots);
    const char* slots;
    const Range* arrays;  // all the global memory that it was given
    char *shared_begin, *shared_end;
    Bits slot_bytes, array_count, blocks, threads, dynamic_bytes, seed, layer;
    Bits bytes_read, bytes_written, bank_conflicts;
    char error[256];
};

extern Launch* launch;
extern Bits epoch;  // goes up with every barrier and block

bool is_private(const void* address);  // a stack or a parameter
void reset_shared_memory();
long dynamic_offset(const void* address, unsigned long size);  // -1 outside dynamic shared memory

// The lanes of a warp wait together until `ready` returns true, which it may do for one of them.
void block_warp(bool (*ready)(const void* slot), const void* slot, int line);
Bits warp_time(int warp);  // goes up with each of its collectives

// barriers.cpp follows the pieces of shared memory that asynchronous copies fill.
void reset_barriers();
void reset_wgmma();
void check_block_end();
bool touch_copied(const void* address, Access access);  // false if no copy has filled it
void begin_wgmma_read(const void* piece);
void end_wgmma_read(const void* piece);

// The 32 bytes of a row or column that one tensor-core instruction multiplies.
struct Slice {
    signed char codes[32];
    float halves[16];
    bool is_zero;

    Slice(const void* bytes);
};

Word add_product(Word sum, const Slice& a, const Slice& b, bool integers);

}  // namespace emulator
