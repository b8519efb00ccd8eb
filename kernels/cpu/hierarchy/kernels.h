// Agglomerative clustering. gpukm/backends/protocol/hierarchy.py defines every result.

#include "neighbors/packet.h"
#include "neighbors/tree.h"

enum Linkage { kWard = 0, kAverage = 1, kComplete = 2 };  // protocol.Linkage

#include "pair_table.h"
#include "pair_tiles.h"
#include "fill_table.h"
#include "cluster_means.h"
#include "mean_query.h"
#include "mean_tree.h"
#include "screen_narrow.h"
#include "mean_targets.h"
#include "mean_sweep.h"
#include "mean_index.h"
