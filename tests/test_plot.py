import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.sparse import csr_array

import gpukm
from tests.data import blobs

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


def test_convergence_and_choice_draw_the_numbers():
    X = blobs(300, 2, 3, spread=3)
    model, found = gpukm.fit(X, 5, method="fekm", init=X[:5]), gpukm.choose_k(X, [2, 3, 4])
    shifts = gpukm.plot.convergence(model).axes[0].lines[0].get_ydata()
    assert list(shifts) == [step.shift for step in model.history if step.shift]
    curve = gpukm.plot.choice(found).axes[1].lines[0].get_ydata()
    assert list(curve) == list(found.silhouette.values())
