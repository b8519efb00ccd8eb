"""Projections to fewer columns, whose products are exact and so the same on every backend."""

import math
from collections.abc import Callable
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

    def on(self, backend: Backend) -> Callable[[Block], Block]:
        scale, bits, hadamard = 1 / math.sqrt(self.dim), 0, None
        if self.kind == "pca":
            matrix, scale, bits = backend.to_device(self.axes), 2.0**-_AXIS_BITS, _AXIS_BITS
        elif self.kind == "hadamard":
            hadamard = self._hadamard()
            matrix = backend.to_device(hadamard.matrix())
        else:
            matrix = backend.signs(self.d, self.dim, self.key)
        row_bits = 53 - bits - (self.d - 1).bit_length()  # a sum of d products is then exact

        def project(block: Block) -> Block:
            rows = backend.project(block.rows, matrix, row_bits, scale, hadamard)
            return replace(block, rows=rows)

        return project

    def _hadamard(self) -> Hadamard:
        signs = np.where(uniform(self.key, np.arange(self.d), [0]) < 0.5, -1.0, 1.0)
        size = 1 << (self.d - 1).bit_length()
        outputs = np.sort(highest(uniform(self.key, np.arange(size), [1]), self.dim))
        return Hadamard(signs, outputs.astype(np.int32))


def matrix_bytes(d: int, dim: int) -> int:
    """A float64 matrix for the rows, and another for the start and the sample."""
    return 16 * d * dim if dim < d else 0


def projection_for(problem: Problem, dim: int, kind: Kind) -> Projection:
    d, key = problem.data.shape[1], problem.run.rng("projection")
    if kind != "pca":
        return Projection(kind, d, dim, key)
    dim = min(dim, len(problem.sample))  # the sample has no more axes
    axes = problem.run.checkpoint(partial(_principal_axes, problem, dim, key), (d, dim))
    return Projection(kind, d, dim, key, axes)


def projected(problem: Problem, projection: Projection, variance: bool = True) -> Problem:
    """The same problem in fewer columns. Without `variance`, its caller says when it stops."""
    backend, method = problem.backend, problem.method
    sketch = problem.data.derived(
        lambda local: projection.on(local.backend),
        d=projection.dim,
        row_bytes=projection.dim * problem.data.center_dtype.itemsize,
        k=problem.k,
        sparse=False,
    )
    project = projection.on(backend)
    if not isinstance(method.init, str):
        init = project(Block(backend.to_device(method.init))).rows
        method = replace(method, init=backend.to_host(init))
    samples = [project(sample) for sample in problem.stats.samples]
    stats = replace(sketch.stats(variance=variance and method.tol > 0), samples=samples)
    return Problem(method, sketch, problem.run, stats)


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
