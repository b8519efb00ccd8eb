#define GPUKM_PATH portable
#include "kernels.h"
