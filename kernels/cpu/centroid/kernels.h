// The kernels of the methods with centres, and those that check and sum any method's rows.

#include "bounds.h"
#include "search.h"
#include "few_columns.h"
#include "assign.h"
#include "k_nearest.h"
#include "pairing_heaps.h"
#include "transport.h"
#include "stats.h"
#include "sparsify.h"
#include "hadamard.h"
#include "seeding.h"
