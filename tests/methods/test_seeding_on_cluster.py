"""Workers draw k-means++'s samples each from their own rows, and the seeds are the same."""

import numpy as np
import pytest
from distributed import Client
from scipy.sparse import csr_array

import gpukm
from tests.data import blobs, sparse_rows
from tests.data.test_dask import chunked, started
from tests.oracles import assert_same_bits

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("dask"),
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:Sending large graph"),
]

N = 12_000


def test_rare_rows_weights_and_several_passes():
    X = blobs(N, 3, 20, spread=0.05)
    X[[5, N - 5]] *= 1000
    cases = [
        (X, {"improve": True}),
        (X, {"sample_weight": np.arange(N) % 3, "n_init": 2, "method": "fekm"}),
        (X * (np.arange(N) % 9 == 0)[:, None], {"metric": "cosine"}),
        (csr_array(sparse_rows(N, 30, 9)), {}),
    ]
    with started(2) as own, Client(own.scheduler.address):
        for rows, options in cases:
            options = options | {"random_state": 1, "max_iter": 2}
            model = gpukm.fit(chunked(rows, 2500), 22, **options)
            assert_same_bits(model, gpukm.fit(rows, 22, **options))
