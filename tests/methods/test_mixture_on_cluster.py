"""Workers sum a mixture's moments each from their own rows, and the bits are the same."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from distributed import Client

import gpukm
from tests.data import with_gaps
from tests.data.test_dask import chunked, started
from tests.mixtures import assert_same_mixture, stretched

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("dask"),
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Sending large graph"),
]

X = stretched(2000, 4, 3, dtype=np.float32)
fit = partial(gpukm.fit, k=3, method="mixture", random_state=0, max_iter=2)


def test_fits_and_scores():
    cases = [
        (with_gaps(X, 0.01), {"covariance": "diag", "scale": "standard", "missing": "drop"}),
        (X, {"covariance": "tied", "init": "random-shares", "sample_weight": np.arange(2000) / 7}),
        (X, {"sample_weight": np.arange(2000) % 3}),
    ]
    with started(2) as own, Client(own.scheduler.address):
        for rows, options in cases:
            model, expected = fit(chunked(rows), **options), fit(rows, **options)
            assert_same_mixture(model, expected)
            for name in ("predict_proba", "score_samples"):
                found = getattr(model, name)(chunked(rows, 999))
                assert isinstance(found, da.Array)
                np.testing.assert_array_equal(found, getattr(expected, name)(rows))
            assert model.bic(chunked(rows)) == expected.bic(rows)
        options = {"criterion": "bic", "random_state": 0, "improve": False, "max_iter": 1}
        choices = [gpukm.choose_k(rows, [2, 3], **options) for rows in (X, chunked(X))]
        assert choices[0].bic == choices[1].bic
