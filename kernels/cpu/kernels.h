// Every kernel, compiled for one instruction set: in the namespace GPUKM_PATH, and with the
// features GPUKM_FEATURES, if there are any, switched on for the kernels alone.

#include "arguments.h"

#define GPUKM_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define GPUKM_ENABLE(features) \
    GPUKM_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define GPUKM_RESTORE GPUKM_PRAGMA(clang attribute pop)
#else
#define GPUKM_ENABLE(features) GPUKM_PRAGMA(GCC push_options) GPUKM_PRAGMA(GCC target(features))
#define GPUKM_RESTORE GPUKM_PRAGMA(GCC pop_options)
#endif

namespace gpukm::GPUKM_PATH {

using namespace nb::literals;

#ifdef GPUKM_FEATURES
GPUKM_ENABLE(GPUKM_FEATURES)
#endif

// Each may use those above it.
#include "simd.h"
#include "select.h"
#include "rows.h"
#include "reference.h"
#include "centering.h"
#include "quantize.h"
#include "product_int8.h"
#include "centers.h"
#include "screen_int8.h"
#include "screen_direct.h"
#include "screen_sparse.h"
#include "screens.h"
#include "bounds.h"
#include "search.h"
#include "few_columns.h"
#include "sums.h"
#include "assign.h"
#include "recenter.h"
#include "k_nearest.h"
#include "pairing_heaps.h"
#include "transport.h"
#include "stats.h"
#include "sparsify.h"
#include "seeding.h"

#ifdef GPUKM_FEATURES
GPUKM_RESTORE
#endif

#include "bindings.h"

}  // namespace gpukm::GPUKM_PATH
