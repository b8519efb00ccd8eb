// What the steps of a search pass to each other. A search compares a batch of *queries* with one
// block of *targets* at a time:
//
// 1. list_queries (neighbors/search.cuh) lists the queries that need the block, with their limits.
// 2. A screen sets a bit for every pair for which it cannot rule out that
//
//      reference distance + slope[query] * penalty[target] <= limit[query].
//
// 3. recheck_candidates computes those pairs exactly, and updates the answers.
//
// A search for the nearest few has no limits at first. So a screen begins by *guessing* the nearest
// targets, and recheck_guesses records them, which gives the limits.
//
// The second term serves prices, weights and the sizes in Ward's cost. It is left out unless the
// parameter PENALIZED is true.
//
// In a *mutual* search the targets have limits too, which take the place of the penalties, and a
// pair is kept if it may be within either of its limits.
#include "common/common.cuh"

struct Candidates {
    int* listed;       // the queries that need this target block, in any order
    double* limits;    // [query]
    double* slopes;    // [query]: none is negative
    float* penalties;  // [target]: rounded down, or a limit rounded up; padded to whole tiles
    u32* bits;         // [query, words]: one per target; those past the last target are undefined
    float* guesses;    // [query, classes]; see Guess in reducers.cuh
    u64* tally;        // [Tally]
    int words;
    int classes;
    int run;  // how many groups of 64 targets share 64 classes; a multiple of 4
};

constexpr int GROUP_MASK = 0xff;  // a guess's low bits hold its group's index within the run

// The counters that the host reads: the listed queries; the pairs whose bits are set, in all and
// for the query with the most; and the rechecked pairs that were beyond their limits.
enum Tally { LISTED, SURVIVORS, MOST_SURVIVORS, MISSES };
