// The Python bindings of the neighbour searches. One call creates a search, and several threads
// then run spans of it. The caller keeps the index and the arrays alive until they finish.

#include <vector>

#include "common/arguments.h"
#include "common/base.h"
#include "common/centering.h"
#include "common/nearest.h"
#include "common/pool.h"
#include "common/screen_arguments.h"
#include "common/tile.h"
#include "neighbors/cells.h"
#include "neighbors/index.h"
#include "neighbors/index_search.h"
#include "neighbors/mutual_nearest.h"
#include "neighbors/nearest_in_lanes.h"
#include "neighbors/nearest_outside.h"
#include "neighbors/query_batch.h"
#include "neighbors/tree.h"
#include "neighbors/within.h"

namespace gpukm::GPUKM_ISA {

inline QueryList query_list(const Index& index, const OwnedRows* others,
                            const Array<const i32>& numbers) {
    require(!others || (others->d == index.rows.d && others->sparse() == index.rows.sparse() &&
                        (others->type == Rows::kFloat64) == index.centering.is_double),
            "the queries are not like the index's rows");
    require(all_below(numbers.data(), numbers.size(), others ? others->n : index.rows.n),
            "a query has no row");
    return {others, numbers.data(), numbers.size()};
}

inline std::vector<Cell> cells_of(const Array<const i32>& ends, const Array<const i32>& pivots,
                                  const Array<const double>& radii, size_t n) {
    std::vector<Cell> cells(ends.size());
    require(all_below(data_of(pivots, cells.size()), cells.size(), n), "a pivot is no row");
    u32 first = 0;
    for (size_t i = 0; i < cells.size(); first = cells[i++].end) {
        cells[i] = {first, u32(ends.data()[i]), pivots.data()[i], data_of(radii, cells.size())[i]};
        require(first < cells[i].end, "a cell is empty");
    }
    require(first == n, "the cells do not cover the rows");
    return cells;
}

inline void define_index(nb::class_<Index>& index) {
    index.def(
        "__init__",
        [](Index* self, nb::handle tasks, const OwnedRows& rows, const Centering& centering,
           int screen, int measure, Array<i8> codes, Array<i32> order, Array<const i32> ends,
           Array<const i32> pivots, Array<const double> radii) {
            check_screen(screen, centering, Measure(measure));
            require(
                rows.n > 0 && rows.sparse() == (screen == kSparse) &&
                    codes.is_valid() == (screen == kInt8) &&
                    (rows.d <= Tree::kMostColumns ? screen != kInt8
                                                  : screen != kFewColumns && screen != kProduct),
                "the screen cannot take these rows");
            require(all_below(data_of(order, rows.n), rows.n, rows.n), "a position has no row");
            const std::vector<Cell> cells = cells_of(ends, pivots, radii, rows.n);
            nb::gil_scoped_release unlocked;
            new (self)
                Index(threads_of(tasks), centered_by(centering, rows), centering, Screen(screen),
                      Measure(measure), coded_rows(centering, rows, codes), order.data(), cells);
        },
        "tasks"_a, "rows"_a, "centering"_a, "screen"_a, "measure"_a, optional_array("codes"),
        array("order"), array("ends"), array("pivots"), array("radii"), nb::keep_alive<1, 2>(),
        nb::keep_alive<1, 3>(), nb::keep_alive<1, 4>(), nb::keep_alive<1, 7>(),
        nb::keep_alive<1, 8>());
}

inline void define_within(nb::class_<Index>& index) {
    index.def(
        "weight_within",
        [](const Index& self, Array<const i32> queries, double limit, Array<const i64> weights,
           i64 enough, Array<i64> totals, size_t most_rows) -> Task* {
            nb::gil_scoped_release unlocked;
            return new TaskOf(self, query_list(self, nullptr, queries),
                              WeightWithin(self, limit, data_of(weights, self.rows.n), enough,
                                           data_of(totals, queries.size()), most_rows));
        },
        array("queries"), "limit"_a, optional_array("weights"), "enough"_a, array("totals"),
        "most_rows"_a);

    index.def(
        "mutual_weight_within",
        [](const Index& self, Array<const i32> queries, double limit, Array<const i64> weights,
           i64 enough, Array<i64> totals) -> Task* {
            nb::gil_scoped_release unlocked;
            require(!self.has_boxes(), "it takes an index of cells");
            const QueryList list = query_list(self, nullptr, queries);
            return new TaskOf(self, list,
                              MutualWeightWithin(self, list, limit, data_of(weights, self.rows.n),
                                                 enough, data_of(totals, self.rows.n)));
        },
        array("queries"), "limit"_a, optional_array("weights"), "enough"_a, array("totals"));

    index.def(
        "unite",
        [](const Index& self, Array<const i32> queries, double limit, Array<i32> parents) -> Task* {
            nb::gil_scoped_release unlocked;
            const QueryList list = query_list(self, nullptr, queries);
            return new TaskOf(self, list, Unite(self, list, limit, data_of(parents, self.rows.n)));
        },
        array("queries"), "limit"_a, array("parents"));

    index.def(
        "lowest_rows",
        [](const Index& self, Array<i32> parents, Array<i32> lowest) {
            nb::gil_scoped_release unlocked;
            lowest_rows(self, data_of(parents, self.rows.n), data_of(lowest, self.rows.n));
        },
        array("parents"), array("lowest"));

    index.def(
        "least_label",
        [](const Index& self, const OwnedRows* others, Array<const i32> queries, double limit,
           Array<const i32> labels, Array<i32> least) -> Task* {
            nb::gil_scoped_release unlocked;
            return new TaskOf(self, query_list(self, others, queries),
                              LeastLabel(self, limit, data_of(labels, self.rows.n),
                                         data_of(least, queries.size())));
        },
        "others"_a.none(), array("queries"), "limit"_a, array("labels"), array("least"));
}

inline NearestRequest request_for(size_t queries, const Array<double>& distances,
                                  const Array<i32>& rows, const i32* order) {
    const size_t count = rows.ndim() == 2 ? rows.shape(1) : 0;
    require(count > 0, "the count must be at least 1");
    return {count, data_of(distances, queries * count), data_of(rows, queries * count), order};
}

inline void define_nearest(nb::class_<Index>& index) {
    index.def(
        "nearest",
        [](const Index& self, const OwnedRows* others, Array<const i32> queries,
           Array<double> distances, Array<i32> rows) -> Task* {
            nb::gil_scoped_release unlocked;
            const NearestRequest request = request_for(queries.size(), distances, rows, self.order);
            require(request.count <= self.rows.n, "the count must be at most n");
            const QueryList list = query_list(self, others, queries);
            if (self.screen == kFewColumns && request.count <= NearestInLanes::kMostCount)
                return new TaskOf(self, list, NearestInLanes(request));
            return new TaskOf(self, list, Nearest<IndexReducer>(request));
        },
        "others"_a.none(), array("queries"), array("distances"), array("rows"));

    index.def(
        "merge_nearest",
        [](const Index& self, const OwnedRows& others, Array<const i32> queries,
           Array<const i32> numbers, Array<double> distances, Array<i32> rows) -> Task* {
            nb::gil_scoped_release unlocked;
            NearestRequest request =
                request_for(queries.size(), distances, rows, data_of(numbers, self.rows.n));
            request.merges = true;
            return new TaskOf(self, query_list(self, &others, queries),
                              Nearest<IndexReducer>(request));
        },
        "others"_a, array("queries"), array("numbers"), array("distances"), array("rows"));

    index.def(
        "shared_lists",
        [](const Index& self, Array<double> distances, Array<i32> rows) {
            nb::gil_scoped_release unlocked;
            return new SharedLists(self, request_for(self.rows.n, distances, rows, self.order));
        },
        array("distances"), array("rows"));

    // One pass, over the rows from `start` to `stop` of each batch's way through the cells.
    index.def(
        "mutual_nearest",
        [](const Index& self, Array<const i32> positions, SharedLists& lists, size_t start,
           size_t stop) -> Task* {
            require(!self.has_boxes() && positions.size() == self.rows.n,
                    "it takes all the rows of an index of cells");
            return new TaskOf(self, query_list(self, nullptr, positions),
                              MutualNearest(self, lists, {start, stop}));
        },
        array("positions"), "lists"_a, "start"_a, "stop"_a);

    index.def(
        "nearest_outside",
        [](const Index& self, Array<const i32> queries, Array<const i32> components,
           Array<const double> floors, Array<double> ceilings, Array<double> weights,
           Array<i32> targets) -> Task* {
            nb::gil_scoped_release unlocked;
            const size_t n = self.rows.n;
            require(all_below(data_of(components, n), n, ceilings.size()),
                    "a component has no ceiling");
            const QueryList list = query_list(self, nullptr, queries);
            return new TaskOf(
                self, list,
                NearestOutside(self, list, components.data(), data_of(floors, n), ceilings.data(),
                               data_of(weights, list.size), data_of(targets, list.size)));
        },
        array("queries"), array("components"), array("floors"), array("ceilings"), array("weights"),
        array("targets"));
}

void define_neighbors(nb::module_ m) {
    nb::class_<Task>(m, "Search").def("run", [](Task& self, nb::slice slice) {
        const Span span = span_of(slice, self.size);
        nb::gil_scoped_release unlocked;
        return self.run(span);
    });

    nb::class_<SharedLists>(m, "SharedLists");
    nb::class_<Index> index(m, "Index");
    define_index(index);
    define_within(index);
    define_nearest(index);
}

}  // namespace gpukm::GPUKM_ISA
