// What an emulated kernel calls. It includes no library header, so a kernel compiles quickly.

namespace emulator {

using Word = unsigned;
using Bits = unsigned long long;

struct Place {
    unsigned thread, block, threads, blocks, layer;
};

__attribute__((const)) Place place();  // constant for as long as a thread runs

[[noreturn]] void fail(const char* format, ...);

// `line` tells one call from another: all who take part must have come by the same one.
void barrier(int line);
void meet_warp(void* slot, void (*resolve)(void* const* slots), int line);

Bits shuffle(Bits value, int source, int line);
Word ballot(bool vote, int line);
void load_matrices(Word* words, int count, const void* row, int line);
void multiply_add(Word* c, const Word* a, Word b0, Word b1, bool integers, int line);

enum class Access { read, write, atomic };
void touch(const void* address, unsigned long size, unsigned long alignment, Access access);
bool is_shared(const void* address);
void* dynamic_shared();

Bits atomic_add(void* address, Bits value, int size);
Bits atomic_max(Bits* address, Bits value);

void copy_async(void* target, const void* source, bool real);
void copy_bulk(void* target, const void* source, Word bytes, const Bits* barrier);
void wait_for_copies();
void init_barrier(Bits* barrier, Word arrivals);
void arrive(const Bits* barrier);
void arrive_after_copies(const Bits* barrier);
void wait_for_phase(const Bits* barrier, Word parity, int line);
void fence_async_proxy();

void wgmma_fence();
void wgmma(Word* c, int columns, Bits a, Bits b, bool adds, bool integers, int line);
void wgmma_commit();
void wgmma_wait(int pending, int line);

// These keep subnormals, whatever the processor has been told.
double float_to_double(float value);
float double_to_float(double value);
float half_to_float(unsigned short bits);
unsigned short float_to_half(float value);

constexpr int PARAMETER_BYTES = 128;

}  // namespace emulator
