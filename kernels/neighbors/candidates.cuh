// What passes between the steps that search a *band*, some consecutive places of an index, for
// rows of many columns. list_queries.cu lists the queries, a mark_*.cu marks every pair that it
// cannot prove to be past the query's limit, and search_marks.cu measures those.
#include "common/common.cuh"

struct Marks {
    int* listed;     // the queries that need the band, in any order
    double* limits;  // [query]
    u32* bits;       // [query, words]; those past the band's end mean nothing
    int words;
};

// The places in a tally. A miss is a marked pair that was measured, and was past the limit.
enum Tally { LISTED, HITS, MISSES };
