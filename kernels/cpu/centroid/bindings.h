// The Python bindings of one instruction set's kernels. Each call checks its arguments, and then
// works without the GIL.

template <class Real>
const Rows& screened_by(const Centers<Real>& centers, const OwnedRows& rows) {
    require(rows.d == centers.d && rows.sparse() == (centers.screen == kSparse),
            "the centres were not laid out for these rows");
    return typed<Real>(rows);
}

inline CodedRows coded_rows(const Rows& rows, const Array<i8>& codes, const Array<float>& terms) {
    require(codes.is_valid() == terms.is_valid(), "codes and terms go together");
    return {data_of(codes, rows.n * code_bytes(rows.d)),
            reinterpret_cast<QuantizedTerms*>(
                data_of(terms, rows.n * sizeof(QuantizedTerms) / sizeof(float)))};
}

template <class T>
Sums sums_of(const Array<T>& limbs, double value_scale, double weight_scale) {
    require(limbs.ndim() == 3 && limbs.shape(2) > 1, "sums are [limb, cluster, column or weight]");
    return {(u64*)limbs.data(), limbs.shape(0), limbs.shape(1),
            limbs.shape(2) - 1, value_scale,    weight_scale};
}

template <class Real>
void define_centers(nb::module_& m) {
    nb::class_<Centering<Real>>(m, "Centering")
        .def("__init__", [](Centering<Real>* self, const OwnedRows& rows, bool centred) {
            require(!rows.sparse(), "a centring is chosen from dense rows");
            new (self) Centering<Real>(typed<Real>(rows), centred);
        });

    nb::class_<Centers<Real>>(m, "Centers")
        .def("__init__",
             [](Centers<Real>* self, const Centering<Real>& centering, int screen, bool manhattan,
                Array<const i32> order, size_t d, size_t tiles_per_group) {
                 require(order.size() && tiles_per_group, "there must be a centre and a group");
                 require(screen != kInt8 ||
                             (d <= kMostCodedColumns && centering.origin.size() >= d && !manhattan),
                         "the 8-bit screen cannot take these centres");
                 require(screen != kFewColumns ||
                             (d <= kMostFewColumns &&
                              order.size() <=
                                  std::min<size_t>(tiles_per_group * kTileCenters, 1 << 24) &&
                              !manhattan),
                         "the kernel for few columns cannot take these centres");
                 new (self) Centers<Real>(centering, ScreenKind(screen), manhattan, order.data(),
                                          order.size(), d, tiles_per_group);
             })
        .def_prop_ro("scale", [](const Centers<Real>& self) { return self.centering.scale; })
        .def(
            "update",
            [](Centers<Real>& self, Array<const Real> centers) {
                const Real* values = data_of(centers, self.k * self.d);
                nb::gil_scoped_release unlocked;
                self.update(values);
            },
            array("centers"))
        .def(
            "equals",
            [](const Centers<Real>& self, Array<const Real> centers) {
                return centers.ndim() == 2 && centers.shape(0) == self.k &&
                       centers.shape(1) == self.d && self.equals(centers.data());
            },
            array("centers"));
}

template <class Real>
void define_screens(nb::module_& m) {
    m.def(
        "quantize",
        [](const OwnedRows& rows, nb::slice slice, const Centering<Real>& centering,
           Array<i8> codes, Array<float> terms) {
            require(!rows.sparse() && centering.origin.size() >= rows.d,
                    "the centring is for other rows");
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            quantize_rows(typed<Real>(rows), span, centering, coded_rows(rows, codes, terms));
        },
        "rows"_a, "span"_a, "centering"_a, array("codes"), array("terms"));

    m.def(
        "assign",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& centers, Array<i32> labels,
           Array<float> upper, Array<float> lower, float reserve, bool bounded, Array<i8> codes,
           Array<float> terms, size_t batch_rows, Array<const double> weights, Array<i64> limbs,
           double value_scale, double weight_scale) {
            const Span span = span_of(slice, rows.n);
            require(batch_rows > 0, "a batch needs a row");
            require(!bounded || centers.screen != kInt8 || codes.is_valid(),
                    "the rows' codes are missing");
            const Bounds bounds{data_of(labels, rows.n), data_of(upper, rows.n),
                                data_of(lower, rows.n * centers.groups), reserve};
            std::optional<RowMover<Real>> mover;
            if (limbs.is_valid()) {
                const Sums sums = sums_of(limbs, value_scale, weight_scale);
                require(sums.k == centers.k && sums.d == rows.d, "the sums are for other centres");
                mover.emplace(rows, data_of(weights, rows.n), sums);
            }
            Assignment<Real> assignment(screened_by(centers, rows), centers, bounds, bounded,
                                        coded_rows(rows, codes, terms), batch_rows,
                                        mover ? &*mover : nullptr);
            nb::gil_scoped_release unlocked;
            const PairCounts counts = assignment.run(span);
            return std::tuple(counts.screened, counts.refined, counts.rechecked);
        },
        "rows"_a, "span"_a, "centers"_a, array("labels"), array("upper"), array("lower"),
        "reserve"_a, "bounded"_a, optional_array("codes"), optional_array("terms"), "batch_rows"_a,
        optional_array("weights") = nb::none(), optional_array("limbs") = nb::none(),
        "value_scale"_a = 0.0, "weight_scale"_a = 0.0);

    m.def(
        "try_seeds",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& candidates, Array<i8> codes,
           Array<float> terms, Array<const double> nearest, Array<double> trials) {
            require(candidates.center_tiles == 1, "there are too many candidates");
            require(candidates.screen != kInt8 || codes.is_valid(), "the rows' codes are missing");
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            try_seeds(screened_by(candidates, rows), span, candidates,
                      coded_rows(rows, codes, terms), data_of(nearest, rows.n),
                      data_of(trials, candidates.k * rows.n));
        },
        "rows"_a, "span"_a, "candidates"_a, optional_array("codes"), optional_array("terms"),
        array("nearest"), array("trials"));

    m.def(
        "pairs_within",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& centers,
           Array<const double> limits, size_t batch_rows, size_t most) {
            require(batch_rows > 0, "a batch needs a row");
            const Span span = span_of(slice, rows.n);
            PairList pairs;
            {
                nb::gil_scoped_release unlocked;
                pairs = pairs_within(screened_by(centers, rows), span, centers,
                                     data_of(limits, rows.n), batch_rows, most);
            }
            return std::tuple(array_of(std::move(pairs.rows)), array_of(std::move(pairs.centers)),
                              array_of(std::move(pairs.distances)));
        },
        "rows"_a, "span"_a, "centers"_a, array("limits"), "batch_rows"_a, "most"_a);

    m.def(
        "pair_bounds",
        [](const OwnedRows& rows, const Centers<Real>& centers, Array<double> lower,
           Array<double> upper) {
            pair_bounds(screened_by(centers, rows), centers, data_of(lower, rows.n * centers.k),
                        data_of(upper, rows.n * centers.k));
        },
        "rows"_a, "centers"_a, array("lower"), array("upper"));
}

template <class Real>
void define_k_nearest(nb::module_& m) {
    m.def(
        "k_nearest",
        [](const OwnedRows& rows, nb::slice slice, const Centers<Real>& centers, int measure,
           Array<const double> prices, Array<const double> weights, size_t batch_rows,
           Array<double> distances, Array<i32> indices) {
            const size_t count = indices.ndim() == 2 ? indices.shape(1) : 0;
            require(count > 0 && count <= centers.k, "the count must be from 1 to k");
            require(batch_rows > 0, "a batch needs a row");
            require(std::is_sorted(centers.center_in.begin(), centers.center_in.end()),
                    "the centres must be in their own order");
            const NearestQuery query{count,
                                     Measure(measure),
                                     data_of(prices, centers.k),
                                     data_of(weights, rows.n),
                                     data_of(distances, rows.n * count),
                                     data_of(indices, rows.n * count)};
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            KNearest<Real>(screened_by(centers, rows), centers, query, batch_rows).run(span);
        },
        "rows"_a, "span"_a, "centers"_a, "measure"_a, optional_array("prices"),
        optional_array("weights"), "batch_rows"_a, array("distances"), array("indices"));
}

inline void define_transport(nb::module_& m) {
    nb::class_<Transport>(m, "Transport")
        .def(
            "__init__",
            [](Transport* self, Array<const i32> rows, Array<const i32> centers,
               Array<const double> costs, Array<u32> chosen, Array<double> prices, i64 size_min,
               i64 size_max) {
                const size_t count = rows.size(), n = chosen.size(), k = prices.size();
                const Arcs arcs{rows.data(), data_of(centers, count), data_of(costs, count), count};
                bool valid = n <= count && count < UINT32_MAX && size_min <= size_max;
                for (size_t arc = 0; arc < count; arc++)
                    valid &= (u32(arcs.rows[arc]) < n) & (u32(arcs.centers[arc]) < k);
                require(valid, "the arcs are not those of these rows and centres");
                new (self) Transport(arcs, chosen.data(), n, prices.data(), k, size_min, size_max);
            },
            array("rows"), array("centers"), array("costs"), array("chosen"), array("prices"),
            "size_min"_a, "size_max"_a)
        .def("run", &Transport::run, nb::call_guard<nb::gil_scoped_release>());
}

template <class Real, class Out>
void define_distances(nb::module_& m) {
    m.def(
        "distances",
        [](const OwnedRows& rows, nb::slice slice, Array<const Real> centers,
           Array<const double> norms, int measure, double scale, Array<Out> out) {
            require(!rows.sparse() || norms.is_valid(), "sparse rows need the centres' norms");
            const Span span = span_of(slice, rows.n);
            const size_t k = centers.size() / rows.d;
            nb::gil_scoped_release unlocked;
            distances(typed<Real>(rows), span, data_of(centers, k * rows.d), data_of(norms, k), k,
                      Measure(measure), scale, data_of(out, rows.n * k));
        },
        "rows"_a, "span"_a, array("centers"), optional_array("norms"), "measure"_a, "scale"_a,
        array("out"));
}

template <class Real>
void define_reference(nb::module_& m) {
    m.def(
        "norms",
        [](Array<const Real> centers, bool manhattan, Array<double> out) {
            require(centers.ndim() == 2, "centres are k x d");
            norms(centers.data(), centers.shape(0), centers.shape(1), manhattan,
                  data_of(out, centers.shape(0)));
        },
        array("centers"), "manhattan"_a, array("out"));

    m.def(
        "costs",
        [](const OwnedRows& rows, nb::slice slice, Array<const Real> centers,
           Array<const double> norms, Array<const i32> labels, int measure, Array<double> out) {
            require(!rows.sparse() || norms.is_valid(), "sparse rows need the centres' norms");
            const Span span = span_of(slice, rows.n);
            const size_t k = centers.size() / rows.d;
            const i32* own = data_of(labels, rows.n);
            nb::gil_scoped_release unlocked;
            u32 highest = 0;
            for (size_t row = span.first; own && row < span.end; row++)
                highest = std::max<u32>(highest, own[row]);
            require(highest < k, "a label has no centre");
            costs(typed<Real>(rows), span, data_of(centers, k * rows.d), data_of(norms, k), own,
                  Measure(measure), data_of(out, rows.n));
        },
        "rows"_a, "span"_a, array("centers"), optional_array("norms"), optional_array("labels"),
        "measure"_a, array("out"));

    define_distances<Real, float>(m);
    define_distances<Real, double>(m);

    m.def(
        "unit_rows",
        [](const OwnedRows& rows, nb::slice slice, Array<Real> out) {
            const Span span = span_of(slice, rows.n);
            nb::gil_scoped_release unlocked;
            unit_rows(typed<Real>(rows), span, data_of(out, rows.stored()));
        },
        "rows"_a, "span"_a, array("out"));
}

template <class Real>
void define_sums(nb::module_& m) {
    m.def(
        "move_rows",
        [](const OwnedRows& rows, nb::slice slice, Array<const double> weights,
           Array<const i32> old, Array<const i32> labels, nb::slice clusters, Array<i64> limbs,
           double value_scale, double weight_scale) {
            const Sums sums = sums_of(limbs, value_scale, weight_scale);
            require(sums.d == rows.d, "the sums are for other rows");
            const Span span = span_of(slice, rows.n), owned = span_of(clusters, sums.k);
            nb::gil_scoped_release unlocked;
            move_rows<Real>(typed<Real>(rows), span, data_of(weights, rows.n), data_of(old, rows.n),
                            data_of(labels, rows.n), owned, sums);
        },
        "rows"_a, "span"_a, optional_array("weights"), optional_array("old"), array("labels"),
        "clusters"_a, array("limbs"), "value_scale"_a, "weight_scale"_a);

    m.def(
        "recenter",
        [](Array<const i64> limbs, double value_scale, double weight_scale, nb::slice clusters,
           bool spherical, Array<Real> centers, Array<double> shifts) {
            const Sums sums = sums_of(limbs, value_scale, weight_scale);
            const Span span = span_of(clusters, sums.k);
            nb::gil_scoped_release unlocked;
            return recenter(sums, span, spherical, data_of(centers, sums.k * sums.d),
                            data_of(shifts, sums.k));
        },
        array("limbs"), "value_scale"_a, "weight_scale"_a, "clusters"_a, "spherical"_a,
        array("centers"), array("shifts"));
}

template <class Real>
void define_sparsify(nb::module_& m) {
    m.def(
        "sparsify",
        [](const OwnedRows& rows, nb::slice slice, u64 key, u64 start, double floor, double slope,
           Array<Real> values, Array<i32> columns, Array<i32> counts) {
            const Span span = span_of(slice, rows.n);
            const size_t entries = rows.sparse() ? rows.offset(span.end) - rows.offset(span.first)
                                                 : (span.end - span.first) * rows.d;
            nb::gil_scoped_release unlocked;
            return sparsify(typed<Real>(rows), span, {key, start, floor, slope},
                            data_of(values, entries), data_of(columns, entries),
                            data_of(counts, rows.n));
        },
        "rows"_a, "span"_a, "key"_a, "start"_a, "floor"_a, "slope"_a, array("values"),
        array("columns"), array("counts"));
}

template <class Real>
void define_hadamard(nb::module_& m) {
    m.def(
        "project_hadamard",
        [](const OwnedRows& rows, nb::slice slice, Array<const double> signs,
           Array<const i32> outputs, int row_bits, int lowest_exponent, double scale,
           Array<Real> result) {
            require(!rows.sparse(), "the rows must be dense");
            const size_t dim = outputs.size();
            for (size_t j = 0; j < dim; j++)
                require(size_t(outputs.data()[j]) < std::bit_ceil(rows.d),
                        "there is no such output");
            const Span span = span_of(slice, rows.n);
            const Hadamard plan{data_of(signs, rows.d), outputs.data(), dim, row_bits,
                                lowest_exponent,        scale};
            nb::gil_scoped_release unlocked;
            project_hadamard(typed<Real>(rows), span, plan, data_of(result, rows.n * dim));
        },
        "rows"_a, "span"_a, array("signs"), array("outputs"), "row_bits"_a, "lowest_exponent"_a,
        "scale"_a, array("result"));
}

inline void define_totals(nb::module_& m) {
    m.def("extent_bits", [](const OwnedRows& rows, nb::slice slice) {
        const Span span = span_of(slice, rows.stored());
        nb::gil_scoped_release unlocked;
        return extent_bits(rows, span);
    });

    m.def(
        "exact_total",
        [](Array<const double> values, Array<const double> weights, nb::slice slice) {
            const Span span = span_of(slice, values.size());
            ExactTotal total;
            {
                nb::gil_scoped_release unlocked;
                total = exact_total(values.data(), data_of(weights, values.size()), span);
            }
            return nb::bytes(total.data(), sizeof total);
        },
        array("values"), optional_array("weights"), "span"_a);

    m.def(
        "ordered_total",
        [](Array<const double> values) { return ordered_total(values.data(), values.size()); },
        array("values"));

    m.def(
        "draw_rows",
        [](Array<const double> values, Array<const double> weights, Array<const double> uniforms,
           Array<i64> rows) {
            require(weights.size() > 0, "there is no row to draw");
            draw_rows(data_of(values, weights.size()), weights.data(), weights.size(),
                      data_of(uniforms, 2 * rows.size()), rows.size(), rows.data());
        },
        optional_array("values"), array("weights"), array("uniforms"), array("rows"));

    m.def(
        "draw_by_cost",
        [](nb::slice slice, Array<const double> costs, Array<const double> weights, u64 key,
           u64 start, double unit) {
            const Span span = span_of(slice, costs.size());
            std::vector<i64> drawn;
            {
                nb::gil_scoped_release unlocked;
                drawn = draw_by_cost(span, costs.data(), data_of(weights, costs.size()), key, start,
                                     unit);
            }
            return array_of(std::move(drawn));
        },
        "span"_a, array("costs"), optional_array("weights"), "key"_a, "start"_a, "unit"_a);

    m.def(
        "strand_total",
        [](Array<const double> values, Array<const double> weights) {
            return strand_total(values.data(), data_of(weights, values.size()), values.size());
        },
        array("values"), array("weights"));
}

template <class Real>
void define_for(nb::module_ m) {
    define_centers<Real>(m);
    define_screens<Real>(m);
    define_reference<Real>(m);
    define_k_nearest<Real>(m);
    define_sums<Real>(m);
    define_sparsify<Real>(m);
    define_hadamard<Real>(m);
}

void define(nb::module_ m) {
    define_totals(m);
    define_transport(m);
    define_for<float>(m.def_submodule("float32"));
    define_for<double>(m.def_submodule("float64"));
}
