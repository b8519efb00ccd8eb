// Lets x86-64 Linux run AVX-VNNI code on a CPU that has only AVX2. The CPU refuses the one
// instruction, and a signal handler does its arithmetic. So the tests run the very code that ships.

#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <ucontext.h>

// In the saved state, as XSAVE lays it out: the registers' two halves, and which are not all zero.
enum { LOW = 160, HIGH = 576, IN_USE = 512, LOW_IN_USE = 2, HIGH_IN_USE = 4 };

long emulated;

// Only the VEX encoding of three 256-bit registers: C4, RXB.00010, 0.vvvv.1.01, 50, 11.reg.rm.
static int is_vpdpbusd(const uint8_t* code) {
    return code[0] == 0xc4 && (code[1] & 0x1f) == 2 && (code[2] & 0x87) == 5 && code[3] == 0x50 &&
           code[4] >= 0xc0;
}

static void add_products(uint8_t* half, int to, int unsigned_from, int signed_from) {
    const uint8_t* a = half + 16 * unsigned_from;
    const int8_t* b = (const int8_t*)half + 16 * signed_from;
    uint32_t sums[4];
    memcpy(sums, half + 16 * to, sizeof sums);
    for (int i = 0; i < 16; i++) sums[i / 4] += a[i] * b[i];
    memcpy(half + 16 * to, sums, sizeof sums);
}

static void on_illegal(int number, siginfo_t* info, void* context) {
    mcontext_t* cpu = &((ucontext_t*)context)->uc_mcontext;
    uint8_t* state = (uint8_t*)cpu->fpregs;
    const uint8_t* code = (const uint8_t*)cpu->gregs[REG_RIP];
    if (!is_vpdpbusd(code)) signal(SIGILL, SIG_DFL);  // it is tried again, and ends the process
    if (!(state[IN_USE] & LOW_IN_USE)) memset(state + LOW, 0, 256);
    if (!(state[IN_USE] & HIGH_IN_USE)) memset(state + HIGH, 0, 256);
    state[IN_USE] |= LOW_IN_USE | HIGH_IN_USE;
    for (; is_vpdpbusd(code); code += 5, emulated++) {
        const int to = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8), a = ~code[2] >> 3 & 15;
        const int b = (code[4] & 7) | (~code[1] >> 2 & 8);
        add_products(state + LOW, to, a, b), add_products(state + HIGH, to, a, b);
    }
    cpu->gregs[REG_RIP] = (greg_t)code;
}

int install(void) {
    const struct sigaction action = {.sa_sigaction = on_illegal, .sa_flags = SA_SIGINFO};
    return sigaction(SIGILL, &action, NULL);
}
