// A batch of query vectors, and their distances to the indexed rows. Queries are stored as Real,
// whatever the rows' type. SPARSE is for the queries. The rows are then CSR too, unless they are
// centres.
#include "common/reference.cuh"

struct Queries {
    const Real* values;
    const int* columns;          // CSR only
    const int* offsets;          // CSR only
    const double* center_norms;  // if CSR queries meet dense centres; otherwise null
};

// Merges a CSR query with a CSR row. Calls visit(column, query's value, row's value) for each
// column that either stores, in increasing order, until it returns false.
template <class Visit>
__device__ inline void merge_sparse(const Queries& queries, int query, const Row& row,
                                    Visit visit) {
    constexpr int PAST_ALL = 0x7fffffff;
    const int end = queries.offsets[query + 1];
    int in_query = queries.offsets[query], in_row = 0;
    while (in_query < end || in_row < row.length) {
        const int of_query = in_query < end ? queries.columns[in_query] : PAST_ALL;
        const int of_row = in_row < row.length ? row.columns[in_row] : PAST_ALL;
        const int column = min(of_query, of_row);
        const Real left = of_query == column ? queries.values[in_query++] : Real(0);
        const Real right = of_row == column ? as_real(row.values[in_row++]) : Real(0);
        if (!visit(column, left, right)) return;
    }
}

// The reference distance from a query to row `index`. Two CSR vectors give the same bits as their
// dense forms would, since a column that neither stores adds zero. Called by a whole warp.
__device__ inline double query_distance(const Queries& queries, int query, const Rows& rows,
                                        int index) {
    if constexpr (SPARSE) {
        if (queries.center_norms) {
            const auto* values = (const Value*)queries.values;  // for CSR, Value is Real
            const Rows own = {values, queries.columns, queries.offsets, 0, rows.width};
            const Centers centers = {(const Real*)rows.values, queries.center_norms};
            return distance_to(own, row_of(own, query), centers, index);
        }
        const Row row = row_of(rows, index);
        double sum = 0;
        merge_sparse(queries, query, row, [&](int column, Real left, Real right) {
            if (column % WARP == lane()) sum = joined(sum, term_of(widen(left) - widen(right)));
            return true;
        });
        return warp_joined(sum);
    } else {
        return reference_distance(row_of(rows, index), queries.values + (i64)query * rows.width);
    }
}
