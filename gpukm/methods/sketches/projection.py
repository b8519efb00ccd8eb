"""Projections to fewer columns, whose products are exact and so the same on every backend."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.sparse import diags_array, issparse

from gpukm.backends.protocol import Backend, Block, Hadamard, HostArray
from gpukm.backends.randomness import uniform
from gpukm.data.sample import dense_rows, highest, host_weights
from gpukm.methods.centroid.problem import Problem
from gpukm.methods.centroid.rare_rows import with_rare_rows

Kind = Literal["hadamard", "sign", "pca"]

_AXIS_BITS = 12  # principal axes are rounded to so many bits, to keep the product exact


@dataclass(frozen=True)
class Projection:
    """All that a process needs to make the d x dim matrix."""

    kind: Kind
    d: int
    dim: int
    key: int
    axes: HostArray | None = None  # for "pca"

    def on(self, backend: Backend) -> "Projector":
        return Projector(self, backend)

    def hadamard(self) -> Hadamard:
        signs = np.where(uniform(self.key, np.arange(self.d), [0]) < 0.5, -1.0, 1.0)
        size = 1 << (self.d - 1).bit_length()
        outputs = np.sort(highest(uniform(self.key, np.arange(size), [1]), self.dim))
        return Hadamard(signs, outputs.astype(np.int32))


class Projector:
    """A projection with its matrix on a backend. Calling it projects a block."""

    def __init__(self, projection: Projection, backend: Backend) -> None:
        self.projection, self._backend = projection, backend
        self._scale, self._hadamard, bits = 1 / math.sqrt(projection.dim), None, 0
        if projection.kind == "pca":
            self._matrix = backend.to_device(projection.axes)
            self._scale, bits = 2.0**-_AXIS_BITS, _AXIS_BITS
        elif projection.kind == "hadamard":
            self._hadamard = projection.hadamard()
            self._matrix = backend.to_device(self._hadamard.matrix())
        else:
            self._matrix = backend.signs(projection.d, projection.dim, projection.key)
        self._row_bits = 53 - bits - (projection.d - 1).bit_length()  # so d products add exactly

    def __call__(self, block: Block) -> Block:
        given = self._matrix, self._row_bits, self._scale, self._hadamard
        return replace(block, rows=self._backend.project(block.rows, *given))


def matrix_bytes(d: int, dim: int) -> int:
    """The float64 matrix, and as much again while it is made."""
    return 16 * d * dim if dim < d else 0


def projector_for(problem: Problem, dim: int, kind: Kind) -> Projector:
    d, key, axes = problem.data.shape[1], problem.run.rng("projection"), None
    if kind == "pca":
        dim = min(dim, len(problem.sample))  # the sample has no more axes
        axes = problem.run.checkpoint(partial(_principal_axes, problem, dim, key), (d, dim))
    return Projection(kind, d, dim, key, axes).on(problem.backend)


def projected(problem: Problem, project: Projector, trial_sample: Block | None = None) -> Problem:
    """The same problem in fewer columns.

    After a trial, pass the problem's last sample as the trial projected it. The trial then says
    when iterations stop, so the variance is not computed.
    """
    backend, method, projection = problem.backend, problem.method, project.projection
    on_cluster = problem.data.local is None  # where each worker makes its own matrix
    sketch = problem.data.derived(
        (lambda local: projection.on(local.backend)) if on_cluster else (lambda local: project),
        d=projection.dim,
        row_bytes=projection.dim * problem.data.center_dtype.itemsize,
        k=problem.k,
        sparse=False,
    )
    if not isinstance(method.init, str):
        init = project(Block(backend.to_device(method.init))).rows
        method = replace(method, init=backend.to_host(init))
    if trial_sample is None:
        samples = list(map(project, problem.stats.samples))
    else:
        samples = [*map(project, problem.stats.samples[:-1]), trial_sample]
    stats = sketch.stats(variance=trial_sample is None and method.tol > 0)
    return Problem(method, sketch, problem.run, replace(stats, samples=samples))


def _principal_axes(problem: Problem, dim: int, key: int) -> HostArray:
    """The sample's leading axes, a column each, as integers of at most 2**_AXIS_BITS."""
    from sklearn.utils.extmath import randomized_svd

    backend, sample = problem.backend, problem.sample
    if problem.method.seeds_from_all_rows:
        # A far group that the axes did not see would be lost to the seeding.
        anchor = dense_rows(backend, sample.rows, np.array([len(sample) // 2]))
        sample, _ = with_rare_rows(
            problem.data, problem.stats, sample, problem.objective, anchor, key
        )
    rows, weights = backend.to_host(sample.rows).astype(np.float64), host_weights(backend, sample)
    del sample
    if not issparse(rows):  # centring would fill a sparse matrix
        rows -= np.average(rows, axis=0, weights=weights)
    rows = diags_array(np.sqrt(weights)) @ rows
    rows /= abs(rows).max() or 1
    _, _, axes = randomized_svd(rows.astype(np.float32), dim, n_iter=2, random_state=key % 2**32)
    return np.ascontiguousarray(np.rint(axes.T * 2.0**_AXIS_BITS), np.float64)
