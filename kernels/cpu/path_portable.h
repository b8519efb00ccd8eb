#define GPUKM_PATH portable
#include "unit.h"
