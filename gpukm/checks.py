"""Checks of single arguments, with errors that name them."""

import difflib
import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
# gpukm's words, each with what other libraries call it, in lower case and without punctuation.
_OTHER_WORDS = {
    "lloyd": "kmeans elkan full sphericalkmeans",
    "minibatch": "minibatchkmeans",
    "medians": "kmedians kmedian",
    "medoids": "kmedoids kmedoid pam fasterpam clara",
    "balanced": "constrained kmeansconstrained balancedkmeans",
    "mixture": "gmm gaussian gaussianmixture em",
    "agglomerative": "hierarchical hierarchy hclust linkage ward agglomerativeclustering",
    "leiden": "louvain communities modularity",
    "spectral": "spectralclustering ncut",
    "adjacency": "graph affinity connectivity",
    "euclidean": "l2 sqeuclidean",
    "manhattan": "l1 cityblock taxicab",
    "chebyshev": "infinity linf max chessboard",
    "cosine": "angular spherical",
    "correlation": "pearson",
    "k-means++": "kmeanspp plusplus kpp",
    "k-means||": "scalablekmeans++ parallel",
    "standard": "zscore z std standardize",
    "numpy": "cpu host",
    "cuda": "gpu cupy",
    "k": "nclusters ncomponents numclusters clusters ncentroids ncenters",
    "random_state": "seed randomseed rng",
    "sample_weight": "weights weight",
    "max_iter": "niter iterations",
    "n_init": "nredo restarts nstart",
    "categorical": "categoricalfeatures catfeatures categories",
    "categorical_weight": "gamma",
    "columns": "usecols",
    "init": "initcentroids centers centroids initparams",
    "method": "algorithm",
    "metric": "distance affinity",
    "backend": "device gpu",
    "progress": "verbose",
    "memory_limit": "maxmemory memory",
    "covariance": "covariancetype",
    "n_neighbors": "neighbors knn",
    "eps": "epsilon radius",
    "min_samples": "minpts minpoints",
}


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{name} must be finite, but is too large for a float") from None
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return number


def positive(name: str, value: Any) -> float:
    if not non_negative(name, value):
        raise ValueError(f"{name} must be above 0, not {value}")
    return float(value)


def share(name: str, value: Any) -> float:
    """Above 0, and at most 1."""
    if not 0 < non_negative(name, value) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}{hint(value, choices)}")


def hint(word: Any, choices: Collection[str]) -> str:
    """The end of an error's message: the choice that a synonym or a misspelling stands for."""
    if not isinstance(word, str):
        return ""
    meanings = {
        other: choice
        for choice in choices
        for other in (_bare(choice), *_OTHER_WORDS.get(choice, "").split())
    }
    like = difflib.get_close_matches(_bare(word), meanings, 1, 0.8)
    return "".join(f"; did you mean {meanings[each]!r}?" for each in like)


def _bare(word: str) -> str:
    return re.sub(r"[-_ ]", "", word.lower())


def byte_count(name: str, value: Any) -> int | None:
    """None, a number of bytes, or a size such as "2GB" (10⁹) or "512MiB" (2²⁰)."""
    if value is None:
        return None
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", value.lower())
        if match is None:
            raise ValueError(
                f"{name} must be a number of bytes or a size like '2GB', not {value!r}"
            )
        value = float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2] or ""]
    return whole_number(name, int(non_negative(name, value)))
