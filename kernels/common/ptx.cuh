// Named wrappers for all the inline PTX. The emulator defines GPUKM_PTX and supplies its own
// versions.
#ifndef GPUKM_PTX
#define GPUKM_PTX

// CuPy compiles with -ftz=true. These two are spelled out so that subnormal floats survive.

__device__ inline double float_to_double(float value) {
    double result;
    asm("cvt.f64.f32 %0, %1;" : "=d"(result) : "f"(value));
    return result;
}

__device__ inline float double_to_float(double value) {
    float result;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(value));
    return result;
}

__device__ inline float half_to_float(Half value) {
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
    return result;
}

__device__ inline Half float_to_half(float value) {
    Half result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    return result;
}

__device__ inline u32 subtract_half_pairs(u32 a, u32 b) {
    u32 result;
    asm("sub.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
    return result;
}

// A compiler barrier that emits no instruction: later uses of `value` cannot move before it.
__device__ inline void pin(float& value) { asm volatile("" : "+f"(value) : : "memory"); }
__device__ inline void pin(int& value) { asm volatile("" : "+r"(value) : : "memory"); }

__device__ inline uint4* dynamic_shared() {
    extern __shared__ __align__(1024) uint4 memory[];
    return memory;
}

__device__ inline u32 shared_address(const void* pointer) {
    return (u32)__cvta_generic_to_shared(pointer);
}

// cp.async (sm_80 and later): starts copying 16 bytes to shared memory, or 16 zeros if `real` is
// false.
__device__ inline void copy_async(uint4* target, const void* source, bool real) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(target)), "l"(__cvta_generic_to_global(source)),
                   "r"(real ? 16 : 0)
                 : "memory");
}

__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" : : : "memory"); }

// An mbarrier (sm_80 and later). Each `arrivals` arrivals complete one phase and start the next.
__device__ inline void init_barrier(u64* barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;"
                 :
                 : "r"(shared_address(barrier)), "r"(arrivals)
                 : "memory");
}

__device__ inline void arrive(u64* barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" : : "r"(shared_address(barrier)) : "memory");
}

// Arrives on the barrier once all of this thread's earlier copy_async calls have completed.
__device__ inline void arrive_after_copies(u64* barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];"
                 :
                 : "r"(shared_address(barrier))
                 : "memory");
}

#if __CUDA_ARCH__ >= 900
#define BARRIER_TEST "try_wait"  // suspends the thread for a while, whereas test_wait spins
#else
#define BARRIER_TEST "test_wait"
#endif

// Waits until the phase with this parity is complete. On a new barrier, parity 1 passes at once.
__device__ inline void wait_for_phase(u64* barrier, u32 parity) {
    asm volatile("{ .reg .pred done; again: mbarrier." BARRIER_TEST
                 ".parity.shared.b64 done, [%0], %1; @!done bra again; }"
                 :
                 : "r"(shared_address(barrier)), "r"(parity)
                 : "memory");
}

// ldmatrix: loads matrices of 8 rows x 16 bytes. Lane 8m + g gives the address of row g of matrix
// m, and lane 4g + t receives 32-bit word t of that row in words[m].
__device__ inline void load_matrices(u32 (&words)[4], const uint4* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(shared_address(row))
                 : "memory");
}

__device__ inline void load_matrices(u32 (&words)[2], const uint4* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(shared_address(row))
                 : "memory");
}

// mma.sync (sm_80 and later): c += a b, where a is 16 rows x 32 bytes, b is 32 bytes x 8 columns,
// and c is 16 x 8. Lane 4g + t holds:
//   a[0], a[1]   bytes 4t to 4t + 3 of rows g and g + 8
//   a[2], a[3]   the same, 16 bytes further on
//   b0, b1       bytes 4t to 4t + 3 of column g, and the same 16 bytes further on
//   c[0], c[1]   row g, columns 2t and 2t + 1
//   c[2], c[3]   row g + 8, the same columns
__device__ inline void multiply_add(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline void multiply_add(int (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// The rest is for sm_90a only.

// Starts a bulk copy by the TMA unit. The barrier's current phase waits for the copy to complete.
__device__ inline void copy_bulk(uint4* target, const void* source, u32 bytes, u64* barrier) {
    asm volatile(
        "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%3], %2;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
        :
        : "r"(shared_address(target)), "l"(__cvta_generic_to_global(source)), "r"(bytes),
          "r"(shared_address(barrier))
        : "memory");
}

// Makes what threads wrote to shared memory, directly or by copy_async, visible to wgmma and TMA.
__device__ inline void fence_async_proxy() {
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
}

// setmaxnreg: sets this warpgroup's registers per thread. Raising waits until another warpgroup of
// the block has released enough.
template <int COUNT>
__device__ inline void lower_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(COUNT));
}

template <int COUNT>
__device__ inline void raise_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(COUNT));
}

// Required between any other access to the accumulators and the next wgmma.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }

__device__ inline void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
}

// Waits until at most PENDING of this warp's committed wgmma groups are still running.
template <int PENDING>
__device__ inline void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(PENDING) : "memory");
}

// clang-format off
#define OPERANDS_64 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
    "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, " \
    "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, " \
    "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63 "
#define OPERANDS_128 OPERANDS_64 \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, " \
    "%81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, " \
    "%98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, " \
    "%113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127 "
#define BIND_4(R, i) R(c[i][0]), R(c[i][1]), R(c[i][2]), R(c[i][3])
#define BIND_16(R, i) BIND_4(R, i), BIND_4(R, i + 1), BIND_4(R, i + 2), BIND_4(R, i + 3)
#define BIND_64(R, i) BIND_16(R, i), BIND_16(R, i + 4), BIND_16(R, i + 8), BIND_16(R, i + 12)
#define BIND_128(R, i) BIND_64(R, i), BIND_64(R, i + 16)

// A warpgroup starts c += a b, or c = a b if `adds` is false, where a is 64 rows x 32 bytes. `a`
// and `b` are shared-memory descriptors. Warp w gets rows 16w to 16w + 15, and c[i] holds columns
// 8i to 8i + 7 in the layout of multiply_add.
#define WGMMA(Sum, R, COUNT, SHAPE, A_AND_B, ADDS, TAIL)                                   \
    __device__ inline void wgmma(Sum (&c)[COUNT / 4][4], u64 a, u64 b, bool adds) {        \
        asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " ADDS ", 0;"                   \
                     "wgmma.mma_async.sync.aligned." SHAPE " {" OPERANDS_##COUNT "}, "     \
                     A_AND_B ", adds" TAIL "; }"                                           \
                     : BIND_##COUNT(R, 0) : "l"(a), "l"(b), "r"((int)adds));               \
    }
WGMMA(float, "+f", 64, "m64n128k16.f32.f16.f16", "%64, %65", "%66", ", 1, 1, 0, 0")
WGMMA(float, "+f", 128, "m64n256k16.f32.f16.f16", "%128, %129", "%130", ", 1, 1, 0, 0")
WGMMA(int, "+r", 64, "m64n128k32.s32.s8.s8", "%64, %65", "%66", "")
WGMMA(int, "+r", 128, "m64n256k32.s32.s8.s8", "%128, %129", "%130", "")
// clang-format on

#endif
