"""Merging clusters on a backend and in plain NumPy at once, with every search compared."""

import numpy as np

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import Linkage
from gpukm.methods.hierarchy.rounds import merge_in_rounds


class Lockstep:
    def __init__(self, found, expected):
        self.both = found, expected

    def nearest(self, queries):
        found, expected = (each.nearest(queries) for each in self.both)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        return expected

    def merge(self, kept, absorbed):
        for each in self.both:
            each.merge(kept, absorbed)


def ignore(_):
    pass


def check_merges(engine, X, m, make):
    """`make(backend, rows)` gives m clusters."""
    plain = NumpyBackend()
    with plain.activate():
        merge_in_rounds(
            plain, Lockstep(make(engine, engine.to_device(X)), make(plain, X)), m, ignore
        )


def check_means(engine, X, sizes, linkage, screened):
    """The clusters are the last rows, so that their numbers are not the rows'."""
    given = np.arange(len(X) - len(sizes), len(X)), sizes, linkage, np.dtype(screened)
    check_merges(engine, X, len(sizes), lambda backend, rows: backend.cluster_means(rows, *given))


def check_table(engine, X, sizes, linkage, measure):
    given = sizes, linkage, measure, ignore
    check_merges(engine, X, len(sizes), lambda backend, rows: backend.pair_table(rows, *given))


def check_first_round(engine, X, count):
    """Some clusters' searches, before and after the mutual pairs among them have merged."""
    given = np.arange(len(X)), np.ones(len(X)), Linkage.WARD, X.dtype
    plain, queries = NumpyBackend(), np.arange(count, dtype=np.int32)
    with plain.activate():
        found = engine.cluster_means(engine.to_device(X), *given)
        both = Lockstep(found, plain.cluster_means(X, *given))
        nearest = both.nearest(queries)[1]
        mutual = (queries < nearest) & (nearest[nearest % count] == queries) & (nearest < count)
        if mutual.any():
            both.merge(queries[mutual], nearest[mutual])
            both.nearest(queries[mutual])
