"""A refusal for memory names a limit that is enough, so nobody is refused twice."""

import re
import warnings

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import gpukm
from tests.data import blobs

X = blobs(500, 50, 3)


def assert_is_refused_once(fit):
    with pytest.raises(MemoryError, match=r"needs [\d,]+ bytes") as refusal:
        fit(memory_limit=70_000)
    with warnings.catch_warnings(action="error"):
        fit(memory_limit=int(re.search(r"needs ([\d,]+)", str(refusal.value))[1].replace(",", "")))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "agglomerative", "linkage": "complete"},
        {"method": "agglomerative", "linkage": "complete", "metric": "cosine", "scale": "minmax"},
        {"method": "agglomerative", "linkage": "average", "metric": "manhattan"},
        {"method": "agglomerative", "metric": "precomputed"},
        {"method": "medoids", "metric": "cosine"},
        {"method": "medoids", "sample_weight": np.arange(500) % 3},
        {"method": "medians"},
    ],
    ids=lambda options: "-".join(each for each in options.values() if isinstance(each, str)),
)
def test_methods(options):
    rows = cdist(X, X) if options.get("metric") == "precomputed" else X
    blocks = np.array_split(rows, 3)
    assert_is_refused_once(lambda **limit: gpukm.fit(blocks, 3, **options, **limit))


@pytest.mark.parametrize(
    "estimator", [gpukm.AgglomerativeClustering(linkage="complete"), gpukm.KMedoids(3)], ids=str
)
def test_estimators_that_make_a_table(estimator):
    assert_is_refused_once(lambda **limit: estimator.set_params(metric="canberra", **limit).fit(X))
