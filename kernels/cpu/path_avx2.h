#ifdef __x86_64__
#define GPUKM_AVX2
#define GPUKM_PATH avx2
#define GPUKM_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt"
#include "unit.h"
#endif
