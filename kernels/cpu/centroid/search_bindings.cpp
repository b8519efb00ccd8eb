// The Python bindings of the searches from rows to centres, each a reducer of `CenterSearch`.

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "centroid/center_search.h"
#include "centroid/centers.h"
#include "centroid/group_search.h"
#include "centroid/row_codes.h"
#include "centroid/seeding.h"
#include "common/arguments.h"
#include "common/base.h"
#include "common/nearest.h"
#include "common/panel_screens.h"
#include "common/quantize.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/screen_arguments.h"
#include "common/screen_product.h"
#include "common/screens.h"
#include "common/search.h"
#include "common/team.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// Their targets are slots, which must then be the centres' own indices.
template <class Real>
size_t checked_batch(const Centers<Real>& centers, Span span, size_t batch_rows) {
    require(std::ranges::is_sorted(centers.center_in), "the centres must be in their own order");
    require(batch_rows > 0, "a batch needs a row");
    return std::clamp<size_t>(span.end - span.first, 1, batch_rows);
}

// gpukm/backends/numpy/k_nearest.py is the twin.
template <bool kPriced, class Real>
void k_nearest(const Rows& rows, Span span, const Centers<Real>& centers,
               const NearestRequest& request, Measure measure, size_t batch_rows) {
    Nearest<Reducer, kPriced> nearest(request);
    CenterSearch(rows, centers, nearest, batch_rows).run(span, request.count);
    RowReader<Real> reader(rows);
    for (size_t row = span.first; row < span.end && measure != kSquared; row++) {
        const size_t size = rows.sparse() ? SparseRow<Real>(rows, row).size : rows.d;
        const Real* x = rows.sparse() ? SparseRow<Real>(rows, row).values : reader[row];
        const bool has_no_direction =
            measure == kCosine && std::all_of(x, x + size, [](Real value) { return value == 0; });
        for (double& distance : std::span(request.distances + row * request.count, request.count))
            distance = has_no_direction ? 1 : finished(distance, measure);
    }
}

// Every pair's bounds by one screen, as [row, centre], in the reference distance's units. A fit
// never stores these: they are for the tests that hold the screens to their error bounds.
template <class Real>
void pair_bounds(const Rows& rows, const Centers<Real>& centers, Screen screen, bool singly,
                 double* lower, double* upper) {
    RowCodes codes(rows, centers.centering, centers.screen, {}, rows.n);
    codes.quantize({0, rows.n});
    CodedRows coded = codes.coded();
    std::vector<float> narrow(screen == kProduct ? rows.n * (rows.d + 1) : 0);
    RowReader<Real> reader(rows);
    for (size_t row = 0; screen == kProduct && row < rows.n; row++)
        write_narrow(reader[row], centers.centering, &narrow[row * (rows.d + 1)]);
    coded.narrow = narrow.data();
    PanelScreens<Real> screens(rows, centers, coded);
    require(screen == screens.coarsest || (singly && screen == Screens::finer(screens.coarsest)),
            "the centres are not laid out for this screen");
    Tile tile;
    for (u32 row = 0; row < rows.n; row++) {
        for (size_t slot = 0; slot < centers.k; slot++) {
            const TilePlace at{&row, 1, slot / kTileLanes};
            if (slot % kTileLanes == 0 && !singly) screens.bound(screen, at, tile);
            const float bound = tile.lower[0][slot % kTileLanes];
            const Interval bounds =
                singly ? screens.refine(screen, row, slot)
                       : Interval{bound, screens.upper(screen, at, 0, slot, bound)};
            const size_t pair = row * centers.k + centers.center_in[slot];
            lower[pair] = bounds.lower / screens.unit, upper[pair] = bounds.upper / screens.unit;
        }
    }
}

// For those tests too: bounds on each pair's distance minus the row's distance to the first slot.
template <class Real>
void difference_bounds(const Rows& rows, const Centers<Real>& centers, double* lower,
                       double* upper) {
    require(centers.screen == kInt8, "the centres are not laid out for this screen");
    RowCodes codes(rows, centers.centering, centers.screen, {}, rows.n);
    codes.quantize({0, rows.n});
    const PanelScreens<Real> screens(rows, centers, codes.coded());
    for (size_t pair = 0; pair < rows.n * centers.k; pair++) {
        const Interval bounds = screens.difference(pair / centers.k, 0, pair % centers.k);
        lower[pair] = bounds.lower / screens.unit, upper[pair] = bounds.upper / screens.unit;
    }
}

template <class Real>
void define_searches(nb::module_ m) {
    m.def(
        "try_seeds",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& candidates, Array<i8> codes,
           Array<const double> nearest, Array<double> trials) {
            const Span span = span_of(slice, rows.n);
            TrySeeds reducer{
                {}, data_of(nearest, rows.n), data_of(trials, candidates.k * rows.n), rows.n};
            nb::gil_scoped_release unlocked;
            for (size_t candidate = 0; candidate < candidates.k; candidate++)
                std::copy(reducer.nearest + span.first, reducer.nearest + span.end,
                          reducer.trials + candidate * rows.n + span.first);
            CenterSearch(screened_by(candidates, rows), candidates, reducer,
                         checked_batch(candidates, span, 512),
                         coded_rows(candidates.centering, rows, codes))
                .run(span);
        },
        "rows"_a, "span"_a, "candidates"_a, optional_array("codes"), array("nearest"),
        array("trials"));

    // Returns None, soon after it has found more than `most` pairs.
    m.def(
        "pairs_within",
        [](nb::handle map_tasks, double nanoseconds, const OwnedRows& rows,
           const Centers<Real>& centers, Array<i8> codes, Array<const double> limits,
           size_t batch_rows, i64 most) -> nb::object {
            const CodedRows coded = coded_rows(centers.centering, rows, codes);
            const size_t step = checked_batch(centers, {0, rows.n}, batch_rows);
            std::map<size_t, std::vector<FoundPair>> lists;
            std::mutex listing;
            std::atomic<i64> total = 0;
            run_loop(map_tasks, rows.n, nanoseconds, [&](Span span, size_t) {
                PairsWithin found{{}, data_of(limits, rows.n), {}};
                CenterSearch search(screened_by(centers, rows), centers, found,
                                    std::min(step, span.end - span.first), coded);
                for (size_t row = span.first; row < span.end && total <= most; row += step) {
                    const size_t before = found.pairs.size();
                    search.run({row, std::min(span.end, row + step)});
                    total += found.pairs.size() - before;
                }
                const std::lock_guard lock(listing);
                lists[span.first] = std::move(found.pairs);
            });
            if (total > most) return nb::none();
            PairsByCenter pairs = [&] {
                nb::gil_scoped_release unlocked;
                return PairsByCenter(lists, centers.k);
            }();
            return nb::make_tuple(array_of(std::move(pairs.offsets)),
                                  array_of(std::move(pairs.rows)),
                                  array_of(std::move(pairs.distances)));
        },
        "map_tasks"_a, "nanoseconds"_a, "rows"_a, "centers"_a, optional_array("codes"),
        array("limits"), "batch_rows"_a, "most"_a);

    m.def(
        "k_nearest",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& centers, int measure,
           Array<const double> prices, Array<const double> weights, size_t batch_rows,
           Array<double> distances, Array<i32> indices) {
            const size_t count = indices.ndim() == 2 ? indices.shape(1) : 0;
            require(count > 0 && count <= centers.k, "the count must be from 1 to k");
            const NearestRequest request{
                count,
                data_of(distances, rows.n * count),
                data_of(indices, rows.n * count),
                nullptr,
                data_of(weights, rows.n),
                {data_of(prices, centers.k), prices.is_valid() * centers.k}};
            const auto search = prices.is_valid() || weights.is_valid() ? k_nearest<true, Real>
                                                                        : k_nearest<false, Real>;
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            search(screened_by(centers, rows), span, centers, request, Measure(measure),
                   checked_batch(centers, span, batch_rows));
        },
        "rows"_a, "span"_a, "centers"_a, "measure"_a, optional_array("prices"),
        optional_array("weights"), "batch_rows"_a, array("distances"), array("indices"));

    m.def(
        "nearest_in_groups",
        [](nb::handle map_tasks, double pair_nanoseconds, const OwnedRows& rows,
           const Centering& centering, int screen, Array<i8> codes, Array<const Real> centers,
           Array<const i32> members, Array<const i32> offsets, Array<const i32> probes,
           Array<double> distances, Array<i32> indices) {
            check_screen(screen, centering, kSquared);
            require(rows.sparse() == (screen == kSparse) && (screen == kInt8) == codes.is_valid(),
                    "the screen does not suit the rows");
            require(centers.ndim() == 2 && probes.ndim() == 2 && indices.ndim() == 2 &&
                        indices.shape(1) && offsets.size(),
                    "an array has the wrong shape");
            const size_t k = centers.shape(0), count = indices.shape(1);
            const std::span<const i32> edges{offsets.data(), offsets.size()};
            require(all_below(members.data(), members.size(), k) && !edges.front() &&
                        std::ranges::is_sorted(edges) && size_t(edges.back()) == members.size(),
                    "the groups are not lists of these centres");
            const GroupedCenters<Real> grouped{centering, Screen(screen),
                                               data_of(centers, k * rows.d), members.data(), edges};
            const Probes asked{data_of(probes, rows.n * probes.shape(1)), rows.n, probes.shape(1)};
            NearestLists lists(rows.n, count, data_of(distances, rows.n * count),
                               data_of(indices, rows.n * count));
            typed<Real>(rows);
            search_groups(map_tasks, pair_nanoseconds, centered_by(centering, rows),
                          coded_rows(centering, rows, codes), grouped, asked, lists);
        },
        "map_tasks"_a, "pair_nanoseconds"_a, "rows"_a, "centering"_a, "screen"_a,
        optional_array("codes"), array("centers"), array("members"), array("offsets"),
        array("probes"), array("distances"), array("indices"));

    m.def(
        "pair_bounds",
        [](const OwnedRows& rows, const Centers<Real>& centers, int screen, bool singly,
           Array<double> lower, Array<double> upper) {
            pair_bounds(screen == kProduct ? centered_by(centers.centering, rows)
                                           : screened_by(centers, rows),
                        centers, Screen(screen), singly, data_of(lower, rows.n * centers.k),
                        data_of(upper, rows.n * centers.k));
        },
        "rows"_a, "centers"_a, "screen"_a, "singly"_a, array("lower"), array("upper"));

    m.def(
        "difference_bounds",
        [](const OwnedRows& rows, const Centers<Real>& centers, Array<double> lower,
           Array<double> upper) {
            difference_bounds(screened_by(centers, rows), centers,
                              data_of(lower, rows.n * centers.k),
                              data_of(upper, rows.n * centers.k));
        },
        "rows"_a, "centers"_a, array("lower"), array("upper"));
}

void define_center_searches(nb::module_ m) {
    define_searches<float>(m.def_submodule("float32"));
    define_searches<double>(m.def_submodule("float64"));
}

}  // namespace gpukm::GPUKM_ISA
