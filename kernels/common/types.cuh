// The scalar types that the loader (gpukm/backends/cuda/launch/loader.py) can pass to a kernel.
//
// The loader compiles this file, then a `using` or `constexpr` line for each compile-time
// parameter, then the kernel's file. Each file's first comment names the parameters that it needs.

using i8 = signed char;
using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

// float16, without cuda_fp16.h. ptx.cuh has the conversions.
struct Half {
    unsigned short bits;
};
