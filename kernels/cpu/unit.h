// One folder of kernels, GPUKM_UNIT, compiled for one instruction set, GPUKM_PATH. The features
// GPUKM_FEATURES, if there are any, are switched on for the kernels alone.
//
// The folder has kernels.h, and bindings.h with `void define(nb::module_)`. CMakeLists.txt and
// module.cpp list the folders.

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

namespace gpukm::GPUKM_PATH::GPUKM_UNIT {

using namespace nb::literals;

#ifdef GPUKM_FEATURES
GPUKM_ENABLE(GPUKM_FEATURES)
#endif

// What the folders share. Each may use those above it.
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
#include "sums.h"
#include "recenter.h"

#include GPUKM_KERNELS

#ifdef GPUKM_FEATURES
GPUKM_RESTORE
#endif

#include GPUKM_BINDINGS

}  // namespace gpukm::GPUKM_PATH::GPUKM_UNIT
