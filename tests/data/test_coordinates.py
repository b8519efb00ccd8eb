"""A latitude and a longitude are found by name, in either order."""

import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import gpukm
from gpukm.cli import main
from gpukm.data.coordinates import is_longitude_first
from tests.data import blobs

# Near the pole, where a degree of longitude is short. Read the other way round, all are valid too.
PLACES = blobs(150, 2, 5, dtype=np.float64) / 8 * [0.3, 2] + [80, 10]
RIGHT = pd.DataFrame(PLACES, columns=["latitude", "longitude"])
SWAPPED = RIGHT[["longitude", "latitude"]]
METHODS = {
    "dbscan": {"eps": 5},
    "hdbscan": {"store_centers": "both"},
    "agglomerative": {"k": 4, "linkage": "complete"},
}


def fit(rows, method="dbscan", **options):
    return gpukm.fit(rows, method=method, metric="haversine-km", **METHODS[method] | options)


def dask_frame(frame):
    import dask.dataframe  # here, so that this file's GPU tests run on a machine without Dask

    return dask.dataframe.from_pandas(frame, 2)


@pytest.mark.parametrize(
    "names",
    [
        *("lon lat", "lng lat", "Long Lat", "LONGITUDE LATITUDE", "longtitude lattitude"),
        *(
            "pickup_longitude pickup_latitude",
            "decimalLongitude decimalLatitude",
            "lon_deg lat_deg",
        ),
        *("geo.lng geo.lat", "INTPTLONG INTPTLAT", "Longitude(°E) Latitude(°N)", "lon1 lat1"),
        *("long_island_lon long_island_lat", "lon y", "x lat", "Länge Breite", "经度 纬度"),
    ],
)
def test_usual_spellings(names):
    assert is_longitude_first(names.split())
    assert not is_longitude_first(names.split()[::-1])


@pytest.mark.parametrize("names", ["a b", "y x", "latlon[0] latlon[1]", "london population"])
def test_other_names_go_by_place(names):
    assert not is_longitude_first(names.split())


def test_a_column_of_pairs():
    assert is_longitude_first(["lon_lat[0]", "lon_lat[1]"])


@pytest.mark.parametrize(
    ("names", "message"),
    [("x y", "'x' would be the longitude"), ("from_lat to_lat", "both named as latitudes")],
)
def test_doubtful_names_are_asked_about(names, message):
    with pytest.raises(ValueError, match=message):
        fit(pd.DataFrame(PLACES, columns=names.split()))


@pytest.mark.parametrize("method", METHODS)
def test_fit_and_predict_in_either_order(method, tmp_path):
    expected, model = fit(PLACES, method), fit(SWAPPED, method)
    assert not np.array_equal(fit(SWAPPED.to_numpy(), method).labels, expected.labels)
    model.save(tmp_path / "model")
    SWAPPED.to_csv(tmp_path / "t.csv", index=False)
    for each in model, gpukm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(each.labels, expected.labels)
        for rows in RIGHT, SWAPPED, SWAPPED.to_numpy():  # an array has the fit's order
            np.testing.assert_array_equal(each.predict(rows), expected.labels)
    for rows in SWAPPED, tmp_path / "t.csv", dask_frame(SWAPPED):
        np.testing.assert_array_equal(expected.predict(rows), expected.labels)


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_results_have_the_order_of_x(backend, missing):
    gaps = RIGHT.mask(np.arange(300).reshape(150, 2) % 41 == 0)
    swapped, options = gaps[SWAPPED.columns], {"missing": missing, "backend": backend}
    model = fit(swapped, "hdbscan", **options)
    expected = fit(gaps.to_numpy(), "hdbscan", missing=missing, backend="numpy")
    assert model.columns == ("longitude", "latitude")
    np.testing.assert_array_equal(expected.predict(swapped), expected.labels)
    for name in "centroids", "medoids":
        np.testing.assert_array_equal(getattr(model, name)[:, ::-1], getattr(expected, name))
    for name in "centers", "deviations", "variance_shares":
        found, wanted = model.profile(swapped), expected.profile(gaps.to_numpy())
        np.testing.assert_array_equal(getattr(found, name)[..., ::-1], getattr(wanted, name))


def test_a_bad_value_is_found_in_its_own_column():
    with pytest.raises(ValueError, match="row 0 of X has NaN in column 'latitude'"):
        fit(SWAPPED.assign(latitude=np.nan))


@pytest.mark.parametrize(
    "estimator",
    [
        gpukm.DBSCAN(0.0008, metric="haversine"),
        gpukm.HDBSCAN(metric="haversine", store_centers="centroid"),
        gpukm.AgglomerativeClustering(4, metric="haversine", linkage="average"),
        gpukm.KMedoids(4, metric="haversine", random_state=0),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_estimators(estimator):
    swapped = np.radians(SWAPPED)
    expected = dict(vars(estimator.fit(np.radians(PLACES))))
    np.testing.assert_array_equal(estimator.predict(swapped), expected["labels_"])
    estimator = pickle.loads(pickle.dumps(estimator.fit(swapped)))
    for labels in estimator.labels_, estimator.predict(swapped):
        np.testing.assert_array_equal(labels, expected["labels_"])
    for name in {"components_", "centroids_", "cluster_centers_"} & expected.keys():
        np.testing.assert_array_equal(getattr(estimator, name)[:, ::-1], expected[name])


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SWAPPED.to_csv("t.csv", index=False)
    flags = "--method dbscan --metric haversine-km --eps 5 --labels l.npy --centers c.csv --model m"
    for line in f"fit t.csv {flags}", "predict m t.csv --labels p.npy":
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    for name in "l.npy", "p.npy":
        np.testing.assert_array_equal(np.load(name), fit(PLACES).labels)
    assert pd.read_csv("c.csv")["latitude"].between(79, 81).all()


def test_pictures():
    from matplotlib.figure import Figure

    pictures = []
    for frame in RIGHT, SWAPPED:
        (axes,) = gpukm.plot.clusters(fit(frame), frame, figure=Figure()).axes
        (curve,) = gpukm.plot.k_distance(frame, metric="haversine-km", figure=Figure()).axes
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("longitude", "latitude")
        points = axes.collections[0].get_offsets().data
        pictures.append((points, curve.lines[0].get_ydata(), axes.get_aspect()))
    np.testing.assert_equal(*pictures)
