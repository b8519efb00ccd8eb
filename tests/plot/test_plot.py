import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.sparse import csr_array

import gpukm
from gpukm.plot import scatter
from tests.data import blobs, in_mixed_units, with_gaps

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def test_centres_are_laid_out_as_images():
    model = gpukm.fit(blobs(100, 12, 3), 3)
    sheet = gpukm.plot.centers(model, (3, 4)).axes[0].images[0].get_array()
    scaled = (model.centers - model.centers.min()) / np.ptp(model.centers)
    np.testing.assert_allclose(sheet[:, 5:9], scaled[1].reshape(3, 4), atol=1e-6)
    assert gpukm.plot.centers(model, (2, 2, 3)).axes[0].images[0].get_array().ndim == 3
    with pytest.raises(ValueError, match="give their shape"):
        gpukm.plot.centers(model)


@pytest.mark.parametrize(("d", "k"), [(1, 3), (2, 3), (9, 1), (9, 2), (9, 50)])
@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_clusters_show_a_sample_in_their_colours(d, k, kind):
    X = kind(blobs(300, d, 3))
    figure = gpukm.plot.clusters(gpukm.fit(X, k, random_state=0), X, sample_size=200)
    points = figure.axes[0].collections[0]
    assert points.get_offsets().shape == (200, 2)
    assert len(np.unique(points.get_facecolors(), axis=0)) == min(k, 20)


def test_clusters_find_the_models_columns_by_name():
    frame = pd.DataFrame(blobs(50, 2, 3), columns=["x", "y"])
    model = gpukm.fit(frame, 3)
    axes = gpukm.plot.clusters(model, frame[["y", "x"]].assign(id="a")).axes[0]
    np.testing.assert_array_equal(axes.collections[0].get_offsets(), frame)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("x", "y")
    with pytest.raises(ValueError, match="lacks the model's column 'y'"):
        gpukm.plot.clusters(model, frame[["x"]])


@pytest.mark.parametrize("shape", ["directions", "rings"])
def test_numbers_lie_on_their_clusters(shape):
    if shape == "rings":
        angles = np.linspace(0, 2 * np.pi, 400)
        X = np.c_[np.cos(angles), np.sin(angles)] * (1 + np.arange(400) % 2)[:, None]
        model = gpukm.fit(X, method="dbscan")
    else:  # their means are far shorter than the centres
        X = np.random.default_rng(0).normal(size=(400, 200)) + 6 * np.eye(200)[np.arange(400) % 4]
        model = gpukm.fit(X, 4, metric="cosine", random_state=0)
    axes = gpukm.plot.clusters(model, X).axes[0]
    points = axes.collections[0].get_offsets()
    assert len(axes.texts) == len(model.sizes) > 1
    for text in axes.texts:
        assert text.get_position() in map(tuple, points[model.labels == int(text.get_text())])


@pytest.mark.parametrize("west", [-100, 175])
@pytest.mark.parametrize(("metric", "unit"), [("haversine-km", 1), ("haversine", np.pi / 180)])
def test_a_map_has_true_proportions_even_across_the_date_line(west, metric, unit):
    latitudes, eastwards = np.indices((11, 11)).reshape(2, -1)
    places = np.c_[55 + latitudes, (west + eastwards + 180) % 360 - 180] * unit
    axes = gpukm.plot.clusters(gpukm.fit(places, method="hdbscan", metric=metric), places).axes[0]
    assert axes.get_aspect() == pytest.approx(2)
    assert axes.dataLim.width == pytest.approx(10 * unit)


def test_as_many_new_rows_are_not_taken_for_the_training_rows():
    rows = blobs(120, 5, 3)
    model = gpukm.fit(rows[:60], method="leiden", random_state=0)
    assert scatter._is_laid_out(model, rows[:60])
    assert not scatter._is_laid_out(model, rows[60:])


def test_convergence_and_choice_draw_the_numbers():
    X = blobs(300, 2, 3, spread=3)
    model, found = gpukm.fit(X, 5, method="fekm", init=X[:5]), gpukm.choose_k(X, [2, 3, 4])
    shifts = gpukm.plot.convergence(model).axes[0].lines[0].get_ydata()
    assert list(shifts) == [step.shift for step in model.history if step.shift]
    curve = gpukm.plot.choice(found).axes[1].lines[0].get_ydata()
    assert list(curve) == list(found.silhouette.values())


def test_a_scaled_models_rows_are_shown_in_their_own_units():
    X = with_gaps(in_mixed_units(200, 3)[:, 1:3])
    model = gpukm.fit(X, 3, scale="standard", missing="drop", random_state=0)
    points = gpukm.plot.clusters(model, X).axes[0].collections[0]
    np.testing.assert_allclose(points.get_offsets(), X[model.labels >= 0])
    colours = matplotlib.colormaps["tab10"](model.labels[model.labels >= 0])
    np.testing.assert_array_equal(points.get_facecolors()[:, :3], colours[:, :3])


def test_a_profile_shows_each_centre_coloured_by_its_deviation():
    X = pd.DataFrame({"$a$^": [0, 0, 10, 10], "income": [52_300, 52_300, 1.5, 1.5]})
    figure = gpukm.plot.profile(gpukm.fit(X, 2, init=X[1:3]).profile(X))
    figure.canvas.draw()
    axes = figure.axes[0]
    np.testing.assert_allclose(axes.images[0].get_array(), [[-1, 1], [1, -1]])
    assert [text.get_text() for text in axes.texts] == ["0", "52300", "10", "1.5"]
    assert [text.get_text() for text in axes.get_xticklabels()] == list(X.columns)
