// The most 8-bit multiplications that one core does: independent chains that never leave registers.
// Each function returns how many it did.

#define CHAINS(step) step(0) step(1) step(2) step(3) step(4) step(5) step(6) step(7) step(8) step(9)
#define VNNI(sum) "vpdpbusd %%zmm15, %%zmm14, %%zmm" #sum "\n"
#define AVXVNNI(sum) "%{vex%} vpdpbusd %%ymm15, %%ymm14, %%ymm" #sum "\n"
#define AVX2(sum)                            \
    "vpmaddubsw %%ymm15, %%ymm14, %%ymm13\n" \
    "vpaddw %%ymm13, %%ymm" #sum ", %%ymm" #sum "\n"

// No vector register is kept across a call, and the loops' own code uses none.
long avx512(long rounds) {
    for (long round = 0; round < rounds; round++) asm volatile(CHAINS(VNNI) :);
    asm volatile("vzeroupper");
    return rounds * 10 * 64;
}

long avxvnni(long rounds) {
    for (long round = 0; round < rounds; round++) asm volatile(CHAINS(AVXVNNI) :);
    asm volatile("vzeroupper");
    return rounds * 10 * 32;
}

long avx2(long rounds) {
    for (long round = 0; round < rounds; round++) asm volatile(CHAINS(AVX2) :);
    asm volatile("vzeroupper");
    return rounds * 10 * 32;
}
