"""The table of methods, for tests that go through all of it or through a family."""

from dataclasses import astuple, fields, is_dataclass

import numpy as np
from scipy.sparse import issparse

import gpukm
from gpukm.data.inputs import on_host
from gpukm.methods import METHODS
from gpukm.methods.option import options_of

CENTROID_METHODS = [name for name, method in METHODS.items() if method.model is gpukm.Clustering]
OTHER_METHODS = [name for name in METHODS if name not in CENTROID_METHODS]
PLACE_METHODS = [name for name in CENTROID_METHODS if "haversine-km" in METHODS[name].metrics]


def options_for(method, **options):
    """Arguments for `fit`: the method, and those of the options that it has."""
    known = options_of(METHODS[method])
    if method == "project":
        options.pop("eps", None)  # it means a distortion there
    return {"method": method} | {name: options[name] for name in options if name in known}


def assert_same_model(model, expected):
    """Every field but those that say how it was run."""
    assert type(model) is type(expected)
    for name in (each.name for each in fields(model)):
        if name in ("backend", "n_passes", "history", "_requested_backend", "_memory_limit"):
            continue
        value, wanted = getattr(model, name), getattr(expected, name)
        if issparse(wanted):
            value, wanted = value.toarray(), wanted.toarray()
        elif is_dataclass(wanted):
            value, wanted = astuple(value), astuple(wanted)
        elif hasattr(wanted, "ndim"):
            value, wanted = on_host(value, name), on_host(wanted, name)
            assert value.dtype == wanted.dtype, name
        np.testing.assert_equal(value, wanted, name)
