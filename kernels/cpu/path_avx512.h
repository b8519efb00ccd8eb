#ifdef __x86_64__
#define GPUKM_AVX512
#define GPUKM_PATH avx512
#define GPUKM_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
#include "unit.h"
#endif
