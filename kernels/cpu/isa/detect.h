// Which instruction sets this CPU has, and its operating system allows.
#pragma once

#include "common/base.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace gpukm {

// Each stands for all the compiler flags that CMakeLists.txt gives that set.
struct InstructionSets {
    bool avx512 = false, avxvnni = false, avx2 = false, neon = false, i8mm = false;
};

constexpr bool has_all(u64 bits, u64 wanted) { return (bits & wanted) == wanted; }

#if defined(__x86_64__)

// `__builtin_cpu_supports` knows other names in each compiler, and needs its runtime library.
inline InstructionSets detect_instruction_sets() {
    struct Leaf {
        unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;  // they stay so if the CPU has no such leaf
        Leaf(unsigned leaf, unsigned part) {
            __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx);
        }
    };
    constexpr u32 kAvxVnni = 1 << 4;        // older compilers have no name for it
    constexpr u32 kYmm = 0x6, kZmm = 0xe6;  // in XCR0: the system saves these registers
    const Leaf basic(1, 0), extended(7, 0);
    if (!has_all(basic.ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_POPCNT)) return {};
    u32 saved;
    asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    if (!has_all(saved, kYmm) || !has_all(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2)) return {};
    return {
        .avx512 = has_all(saved, kZmm) && has_all(extended.ecx, bit_AVX512VNNI) &&
                  has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL),
        .avxvnni = extended.eax >= 1 && has_all(Leaf(7, 1).eax, kAvxVnni),
        .avx2 = true,
    };
}

#elif defined(__aarch64__) && defined(__APPLE__)

// Every Arm Mac has the dot products, though macOS 11 has no name to ask for them by.
inline InstructionSets detect_instruction_sets() {
    int i8mm = 0;  // it stays so if the name is unknown
    size_t size = sizeof i8mm;
    sysctlbyname("hw.optional.arm.FEAT_I8MM", &i8mm, &size, nullptr, 0);
    return {.neon = true, .i8mm = i8mm != 0};
}

#elif defined(__aarch64__) && defined(__linux__)

inline InstructionSets detect_instruction_sets() {
    constexpr u64 kI8mm = 1 << 13;  // HWCAP2_I8MM, which older C libraries lack
    const bool neon = has_all(getauxval(AT_HWCAP), HWCAP_ASIMDDP | HWCAP_ATOMICS);
    return {.neon = neon, .i8mm = neon && has_all(getauxval(AT_HWCAP2), kI8mm)};
}

#else

inline InstructionSets detect_instruction_sets() { return {}; }

#endif

}  // namespace gpukm
