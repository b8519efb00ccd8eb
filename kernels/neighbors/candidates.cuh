// The brute-force search for wide or sparse rows. It compares a batch of queries with one *target
// block* at a time: the rows at some consecutive places of the index. Each takes three steps.
//
// 1. list_queries.cu lists the queries that still need this target block.
// 2. A filter_*.cu sets a bit for every pair that it cannot prove to be beyond the query's limit.
// 3. recheck_candidates.cu computes those pairs' reference distances, and updates the answers.
//
// The steps communicate through `Candidates`.
#include "common/common.cuh"

struct Candidates {
    int* listed;     // the queries that need this target block, in any order
    double* limits;  // [query]: its limit when it was listed
    u32* bits;       // [query, words]: one bit per target; bits past the last target are undefined
    int words;
};

// Indices into `tally`, the counters that the host reads. A rechecked pair is a hit if it was
// within Candidates::limits, and otherwise a miss: a false positive of the filter.
enum Tally { LISTED, HITS, MISSES };
