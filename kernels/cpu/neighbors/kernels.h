// Searching rows among themselves. gpukm/backends/numpy/neighbors/ is the twin.

#include "packet.h"
#include "tree.h"
#include "cells.h"
#include "screen_boxes.h"
#include "screen_dense.h"
#include "screen_csr.h"
#include "index.h"
#include "search.h"
#include "union_find.h"
#include "within.h"
#include "nearest.h"
