"""Methods with centres, and Ward's linkage, on latitudes and longitudes."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import haversine_distances

import gpukm
from gpukm.cli import main
from gpukm.data import sphere
from tests.data import real, with_gaps
from tests.every_method import PLACE_METHODS
from tests.oracles import assert_same_bits

RADIUS = 6371.0088
fit = partial(gpukm.fit, metric="haversine-km", random_state=0)
QUICK_FOR_LLOYD = [
    pytest.param(name, marks=[pytest.mark.slow] * (name != "lloyd")) for name in PLACE_METHODS
]


def vectors(places):
    latitudes, longitudes = np.radians(np.asarray(places, np.float64)).T
    level = np.cos(latitudes)
    return np.c_[level * np.cos(longitudes), level * np.sin(longitudes), np.sin(latitudes)]


def places_at(points):
    x, y, z = points.T
    return np.degrees(np.c_[np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def km(places, others):
    pair = (np.radians(np.asarray(each, np.float64)) for each in (places, others))
    return RADIUS * haversine_distances(*pair)


# Groups around the North Pole, the date line and two ordinary places.
MIDDLES = np.array([[90, 0], [-17, 180], [48, 2], [-60, -70]])
GROUPS = np.arange(120) % 4
X = places_at(vectors(MIDDLES)[GROUPS] + np.random.default_rng(0).normal(0, 0.03, (120, 3)))
WEIGHTS = np.arange(120) % 3 * 1.5
FRAME = pd.DataFrame({"lon": X[:, 1], "lat": X[:, 0]})


def test_places_come_back_from_their_vectors():
    anywhere = np.random.default_rng(1).uniform([-90, -180], [90, 180], (2000, 2))
    found = sphere.places_of(3 * vectors(anywhere), "haversine-km")
    np.testing.assert_allclose(found, anywhere, rtol=0, atol=1e-12)
    edges = [[90, 0], [-90, 35], [0, 180], [0, -180], [0, 0], [45, 90], [1e-6, -135]]
    for places in np.array(edges), anywhere.round(6), anywhere.astype(np.float32):
        found = sphere.places_of(sphere.unit_vectors(places, "haversine-km"), "haversine-km")
        np.testing.assert_array_equal(found, places)


def test_a_longer_chord_is_never_a_shorter_distance():
    firsts = np.geomspace(1e-20, 3.99, 200).view(np.int64)
    squares = (firsts[:, None] + np.arange(300)).view(np.float64)  # consecutive floats
    expected = 2 * np.arcsin(np.sqrt(squares) / 2)
    np.testing.assert_allclose(sphere.to_arcs(squares.astype("f4"), "haversine"), expected, 1e-6)
    np.testing.assert_allclose(arcs := sphere.to_arcs(squares, "haversine"), expected, 1e-13)
    assert (np.diff(arcs) >= 0).all()


@pytest.mark.parametrize("method", PLACE_METHODS)
def test_the_outputs_agree_and_are_in_km(method, tmp_path):
    model = fit(X, 4, method=method, sample_weight=WEIGHTS)
    assert len(set(zip(model.labels, GROUPS, strict=True))) == 4
    assert km(model.centers[model.labels[:4]], MIDDLES).diagonal().max() < 200
    model.save(tmp_path / "model")
    for each in model, gpukm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(each.predict(X), model.labels)
        assert each.score(X, WEIGHTS) == -model.inertia
    np.testing.assert_allclose(table := model.transform(X), km(X, model.centers), atol=1e-8)
    distances, indices = model.nearest(X, 3)
    np.testing.assert_array_equal(indices, table.argsort(axis=1)[:, :3])
    np.testing.assert_array_equal(distances, np.sort(table)[:, :3])
    np.testing.assert_array_equal(model.distance_to_center(X, model.labels), distances[:, 0])
    np.testing.assert_array_equal(model.exemplars(X)[:, 0], table.argmin(axis=0))
    chords = RADIUS * np.linalg.norm(vectors(X) - vectors(model.centers)[model.labels], axis=1)
    costs = distances[:, 0] if method == "medoids" else chords**2
    assert model.inertia == pytest.approx(WEIGHTS @ costs, 1e-12)


@pytest.mark.parametrize("method", ["lloyd", "balanced"])
def test_a_centre_lies_above_its_rows_mean(method):
    model = fit(X, 7, method=method, sample_weight=1 + WEIGHTS, tol=0)
    sums = (np.arange(7)[:, None] == model.labels) * (1 + WEIGHTS) @ vectors(X)
    np.testing.assert_allclose(model.centers, places_at(sums), rtol=0, atol=1e-11)
    assert method == "lloyd" or set(model.sizes) == {17, 18}


@pytest.mark.parametrize("method", ["lloyd", "multilevel"])
def test_ties_are_decided_by_the_stored_centres(method):
    """The rows of weight 0 are halfway between two centres, where rounding decides."""
    for west in np.linspace(-170, 160, 6) + 1 / 7:
        ends = [[1 / 3, west], [2 / 3, west + 1 / 3], [1 / 3, west + 9], [2 / 3, west + 9 - 1 / 3]]
        rows = np.r_[ends, np.c_[np.linspace(-60, 60, 100), np.full(100, west + 4.5)]]
        model = fit(rows, 2, method=method, init=rows[[0, 2]], sample_weight=np.arange(104) < 4)
        np.testing.assert_array_equal(model.predict(rows), model.labels)


@pytest.mark.parametrize("method", ["lloyd", "fekm", "minibatch", "multilevel"])
def test_too_few_distinct_rows_are_noticed_in_spite_of_rounding(method):
    distinct = X[:60].round(4)
    with pytest.warns(RuntimeWarning, match="fewer than k = 63 distinct rows"):
        model = fit(np.repeat(distinct, 3, axis=0), 63, method=method, tol=0)
    assert model.n_iter < 10
    assert set(map(tuple, model.centers)) == set(map(tuple, distinct))


def test_medoids_have_the_least_great_circle_distance_and_not_the_least_chord():
    rows = np.random.default_rng(3).uniform([-90, -180], [90, 180], (40, 2))
    table = km(rows, rows)
    by_arcs, by_chords = table.sum(axis=0), np.sin(table / RADIUS / 2).sum(axis=0)
    assert by_arcs.argmin() != by_chords.argmin()
    model = fit(rows, 1, method="medoids")
    assert model.medoid_indices.tolist() == [by_arcs.argmin()]
    np.testing.assert_array_equal(model.centers, rows[model.medoid_indices])


def test_wards_linkage_is_that_of_the_points_in_space(backend):
    merges = gpukm.linkage(X[:40], "ward", "haversine-km", backend=backend)
    np.testing.assert_allclose(merges, hierarchy.linkage(RADIUS * vectors(X[:40]), "ward"), 1e-9)
    np.testing.assert_array_equal(merges, gpukm.linkage(FRAME[:40], "ward", "haversine-km"))


@pytest.mark.parametrize("method", [*PLACE_METHODS, "agglomerative"])
def test_float32_places_keep_their_metres(method):
    """Neighbouring float32 longitudes are 1.7 m apart here."""
    steps = np.array([0, 1, 2, 3, 20, 21, 22, 23]) * 2.0**-16
    rows = np.c_[np.full(8, 1.25), 170 + steps].astype(np.float32)
    model, wide = (fit(each, 2, method=method) for each in (rows, rows.astype(np.float64)))
    assert (model.labels[:4] != model.labels[4:][::-1]).all()
    if method == "agglomerative":
        np.testing.assert_array_equal(model.linkage_matrix, wide.linkage_matrix)
        assert model.linkage_matrix[0, 2] == pytest.approx(km(rows[:1], rows[1:2]).item(), 1e-6)
    else:
        assert_same_bits(model, wide)
        np.testing.assert_allclose(model.transform(rows), km(rows, model.centers), atol=1e-9)


def test_radians_are_the_same_fit_on_a_sphere_of_radius_1():
    model, expected = fit(np.radians(X), 4, metric="haversine"), fit(X, 4)
    np.testing.assert_allclose(np.degrees(model.centers), expected.centers)
    np.testing.assert_allclose(model.transform(np.radians(X)) * RADIUS, expected.transform(X))
    assert model.inertia * RADIUS**2 == pytest.approx(expected.inertia)


@pytest.mark.parametrize("method", ["lloyd", "medoids"])
def test_everything_has_the_order_of_xs_columns(method, tmp_path):
    steps, gaps = [], FRAME.mask(np.isin(np.arange(240).reshape(120, 2), [10, 31]))
    options = {"method": method, "missing": "drop"}
    model = fit(gaps, 4, init=X[[0, 4, 8, 1], ::-1], callback=steps.append, **options)
    expected = fit(gaps.to_numpy()[:, ::-1], 4, init=X[[0, 4, 8, 1]], **options)
    assert np.flatnonzero(model.labels < 0).tolist() == [5, 15]
    np.testing.assert_array_equal(model.centers[:, ::-1], expected.centers)
    np.testing.assert_allclose(steps[-1].centers, model.centers, rtol=0, atol=1e-12)
    assert [step.shift for step in steps] == [step.shift for step in model.history]
    moves = vectors(steps[0].centers[:, ::-1]) - vectors(X[[0, 4, 8, 1]])
    assert steps[0].shift == pytest.approx(np.square(RADIUS * moves).sum())
    model.save(tmp_path / "model")
    for each in gpukm.load(tmp_path / "model"), expected:
        np.testing.assert_array_equal(each.predict(gaps), model.labels)
        np.testing.assert_array_equal(each.transform(gaps), model.transform(gaps[["lat", "lon"]]))


def test_a_wider_table_gives_its_coordinates(tmp_path):
    towns, expected = FRAME.assign(name="a town", people=7), fit(FRAME, 4)
    towns.to_parquet(tmp_path / "towns.parquet")
    for rows in towns, tmp_path / "towns.parquet":
        assert_same_bits(model := fit(rows, 4), expected)
        np.testing.assert_array_equal(model.predict(rows), expected.labels)
    assert gpukm.choose_k(towns, [4], metric="haversine-km").fits[4].columns == ("lon", "lat")
    with pytest.raises(ValueError, match="takes no categorical columns"):
        fit(towns, 4, categorical="name")


def test_edited_centres():
    model = fit(FRAME, 4)
    model.centers[:] = MIDDLES[:, ::-1]
    np.testing.assert_array_equal(model.predict(FRAME), GROUPS)
    model.centers[1, 0] = np.nan
    assert set(model.predict(FRAME)) == {0, 2, 3}
    model.centers[1] = 0, 95
    with pytest.raises(ValueError, match="centre 1 has the latitude 95"):
        model.predict(FRAME)


@pytest.mark.parametrize("method", QUICK_FOR_LLOYD)
def test_a_gpu_gives_the_same_bits(cuda, method):
    options = {"method": method, "sample_weight": WEIGHTS[:48], "max_iter": 2}
    rows = X[:48].astype(np.float32)
    model, expected = (fit(rows, 5, backend=each, **options) for each in (cuda, "numpy"))
    assert_same_bits(model, expected)
    assert model.score(rows) == expected.score(rows)
    np.testing.assert_array_equal(model.distance_to_center(rows), expected.transform(rows).min(1))


@pytest.mark.parametrize("method", QUICK_FOR_LLOYD)
def test_a_stream_sparse_rows_and_a_resumed_fit_give_the_same_bits(method, tmp_path):
    rows = np.repeat(X, 20, axis=0) * np.linspace(0.9, 1, 2400)[:, None]
    rows = rows[:: 8 if method == "medoids" else 1]
    again = partial(fit, k=9, method=method, tol=0, max_iter=3)
    expected = again(rows)

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        again(rows, checkpoint=tmp_path / "c", callback=interrupt)
    assert_same_bits(again(rows, checkpoint=tmp_path / "c"), expected)
    with pytest.raises(ValueError, match="other data"):
        again(rows[::-1], checkpoint=tmp_path / "c")
    assert_same_bits(again(csr_array(rows)), expected)
    if method != "medoids":
        with pytest.warns(RuntimeWarning, match="may pass the memory limit"):
            streamed = again(lambda: iter(np.array_split(rows, 3)), memory_limit="200kB")
        assert_same_bits(streamed, expected)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"scale": "standard"}, "omit scale"),
        (X, {"missing": "mean"}, "a place where it is not.*--missing drop"),
        (X, {"method": "medians"}, "is for method 'lloyd'"),
        (X, {"metric": "haversine"}, "in radians .'haversine-km' takes degrees"),
        (X[:, ::-1], {}, "row 1 of X has the latitude -179"),
        (np.c_[X, X], {}, "two columns, latitude and longitude, not 4"),
        (np.r_[X, [[0, np.inf]]], {}, "row 120 of X has the longitude inf"),
        (with_gaps(X), {}, "has NaN in column .*--missing drop"),
        (X, {"init": vectors(X[:2])}, r"k x d is \(2, 2\)"),
        (FRAME, {"init": [[0, 0], [0, 100]]}, "row 1 of init has the latitude 100"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(ValueError, match=message):
        fit(rows, 2, **options)


@pytest.mark.parametrize("method", ["lloyd", "balanced", "medoids", "agglomerative"])
def test_choose_k(method):
    options = {"method": method, "metric": "haversine-km", "random_state": 0}
    found = gpukm.choose_k(FRAME, [3, 4, 5], **options)
    model = found.fits[found.best_k]
    assert found.best_k == 4
    np.testing.assert_array_equal(model.predict(FRAME), model.labels)
    width = gpukm.silhouette_score(X, model.labels, metric="haversine-km")
    assert found.silhouette[4] == pytest.approx(width)
    assert found.inertia[4] == pytest.approx(getattr(model, "inertia", fit(X, 4).inertia), 1e-3)


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "KMedoids"])
def test_estimators(name):
    estimator = getattr(gpukm, name)(4, metric="haversine-km", random_state=0).fit(FRAME)
    estimator = pickle.loads(pickle.dumps(estimator))
    table = km(X, estimator.cluster_centers_[:, ::-1])
    assert table.min(axis=1).max() < 1000
    np.testing.assert_allclose(estimator.transform(FRAME), table, atol=1e-8)
    np.testing.assert_array_equal(estimator.predict(FRAME), estimator.labels_)
    assert estimator.score(FRAME) == -estimator.inertia_


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("name", ["KMeans", "AgglomerativeClustering"])
def test_an_estimator_fitted_on_a_file_finds_a_frames_coordinates(name, tmp_path):
    FRAME.to_csv(tmp_path / "towns.csv", index=False)
    estimator = getattr(gpukm, name)(4, metric="haversine-km").fit(tmp_path / "towns.csv")
    for rows in FRAME, FRAME[["lat", "lon"]], FRAME.to_numpy():
        np.testing.assert_array_equal(estimator.predict(rows), estimator.labels_)


def test_wards_estimator():
    options = {"metric": "haversine-km", "distance_threshold": 5000}
    np.testing.assert_array_equal(
        gpukm.AgglomerativeClustering(None, **options).fit_predict(FRAME), GROUPS
    )


def test_partial_fit_ends_at_the_centres_of_all_the_batches():
    estimator = gpukm.MiniBatchKMeans(4, metric="haversine-km", init=MIDDLES[:, ::-1])
    for batch in FRAME[:52], FRAME[52:]:
        estimator.partial_fit(batch)
    np.testing.assert_allclose(estimator.cluster_centers_[:, ::-1], fit(X, 4, init=MIDDLES).centers)
    np.testing.assert_array_equal(estimator.labels_, GROUPS[52:])
    assert estimator.inertia_ == pytest.approx(-estimator.score(batch), 1e-14)


def test_equal_territories_are_one_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(name="a town", flat=np.arange(120)).to_csv("towns.csv", index=False)
    flags = "-k 6 --method balanced --metric haversine-km --output o.csv --centers c.csv --model m"
    for line in f"fit towns.csv {flags}", "predict m towns.csv --output p.csv":
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    fitted, table = pd.read_csv("o.csv"), km(X, pd.read_csv("c.csv")[["lat", "lon"]])
    assert np.bincount(fitted["cluster"]).tolist() == [20] * 6
    np.testing.assert_allclose(fitted["distance"], table[np.arange(120), fitted["cluster"]])
    np.testing.assert_allclose(pd.read_csv("p.csv")["distance"], table.min(axis=1))


def test_the_command_line_does_not_choose_between_two_latitudes(tmp_path):
    FRAME.assign(to_lat=0).to_csv(path := tmp_path / "trips.csv", index=False)
    result = CliRunner().invoke(main, ["fit", str(path), "-k", "2", "--metric", "haversine-km"])
    assert "not 3: pass only those (on the command line, with --columns)" in result.output


@pytest.mark.parametrize("west", [-100, 175, 250])
def test_the_map_shows_the_centres_where_they_are(west):
    from matplotlib.figure import Figure

    latitudes, eastwards = np.indices((3, 10)).reshape(2, -1)
    longitudes = west + eastwards - 360 * (west + eastwards > 180) * (west < 180)
    frame = pd.DataFrame({"lon": longitudes, "lat": latitudes})
    model = fit(frame, 2, init=frame.to_numpy()[[0, 9]])
    (axes,) = gpukm.plot.clusters(model, frame, figure=Figure()).axes
    marks = [text.get_position() for text in axes.texts]
    np.testing.assert_allclose(marks, [[west + 2, 1], [west + 7, 1]], atol=0.01)


@pytest.mark.slow
def test_the_worlds_towns_are_nearer_their_centres_than_with_flat_degrees():
    towns = real("places")
    model, flat = fit(towns, 50), gpukm.fit(towns, 50, random_state=0)
    np.testing.assert_array_equal(model.labels, km(towns, model.centers).argmin(axis=1))
    squares = np.square(km(towns, flat.centers)[np.arange(len(towns)), flat.labels])
    assert np.square(model.distance_to_center(towns)).sum() < squares.sum()
