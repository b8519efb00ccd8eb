// Widening that keeps subnormal values, which CuPy's own cast flushes. The variant defines Value.
#include "common/common.cuh"

extern "C" __global__ void widen_values(const Value* values, i64 count, double* wide) {
    for (i64 index = thread_index(); index < count; index += thread_count()) {
        wide[index] = widen(values[index]);
    }
}
