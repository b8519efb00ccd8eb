// The kernels of Gaussian mixtures. backends/protocol/mixture.py says in which order they round.

#include "elementary.h"
#include "components.h"
#include "screen.h"
#include "levels.h"
#include "expectation.h"
#include "moments.h"
#include "cholesky.h"
