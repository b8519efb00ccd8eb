"""From a checked request to a `Clustering`: what `fit` and `choose_k` share."""

import hashlib
import os
import secrets
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpukm import checks, inputs
from gpukm.backends.protocol import center_dtype
from gpukm.methods import checked_metric, configure, methods_that
from gpukm.methods.descent import Iteration, Watch
from gpukm.methods.problem import Settings
from gpukm.methods.sample import sample_rows
from gpukm.progress import progress_bar
from gpukm.result import Clustering
from gpukm.sources.budget import Needs, least_budget, row_bytes_of
from gpukm.sources.dataset import Dataset
from gpukm.sources.source import Source
from gpukm.storage.checkpoint import Checkpoint
from gpukm.workspace import Workspace


class Request:
    """Every argument but X and k, checked as far as it can be without them."""

    def __init__(
        self,
        *,
        method: str = "lloyd",
        metric: str | None = None,
        init: Any = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        sample_weight: Any = None,
        random_state: Any = None,
        improve: bool = False,
        backend: str = "auto",
        memory_limit: int | str | None = None,
        progress: bool | None = None,
        callback: Callable[[Iteration], object] | None = None,
        **options: Any,
    ) -> None:
        self.name, self.method = method, configure(method, **options)
        self.metric = checked_metric(method, metric)
        self.backend, self.memory_limit = backend, memory_limit
        self.seed = inputs.seed_from(random_state)
        self._init, self._weights = init, sample_weight
        self._n_init = checks.whole_number("n_init", n_init)
        self._max_iter = min(checks.whole_number("max_iter", max_iter), 2**31 - 1)
        self._tol = checks.non_negative("tol", tol)
        self._improve = checks.flag("improve", improve)
        self._sampled = self.method.needs_sample or self._improve or isinstance(init, str)
        self._progress = None if progress is None else checks.flag("progress", progress)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, not {callback!r}")
        self._callback = callback

    def settings(self, workspace: Workspace, k: int) -> Settings:
        source = workspace.source
        if k > source.shape[0]:
            raise ValueError(f"k = {k} is more than the {source.shape[0]} rows of {source.name}")
        init = inputs.checked_init(self._init, k, source)
        if self.metric == "cosine" and not isinstance(init, str) and not init.any(axis=1).all():
            raise ValueError(
                f"row {init.any(axis=1).argmin()} of init is zero, so it has no direction"
            )
        seed = secrets.randbits(64) if self.seed is None else self.seed
        measure = self.method.metrics[self.metric]
        return Settings(
            k,
            self.metric,
            measure,
            init,
            self._n_init,
            self._max_iter,
            self._tol,
            seed,
            self._improve,
            self._sampled,
        )

    def dataset(self, workspace: Workspace, k: int) -> Dataset:
        """The rows, held as a fit with so many clusters needs them."""
        source, method, budget = workspace.source, self.method, workspace.backend.budget
        if source.stored is not None and not method.takes_sparse:
            able = methods_that(lambda other: other.takes_sparse)
            raise ValueError(f"method {self.name!r} cannot take sparse X; use {able}")
        if workspace.on_cluster and not method.spreads:
            able = methods_that(lambda other: other.spreads)
            raise ValueError(
                f"method {self.name!r} cannot run on a Dask cluster; use {able}, "
                "or pass X.compute() if it fits one machine"
            )
        weights = inputs.checked_weights(self._weights, source.shape[0])
        fixed = self._fixed_bytes(source, k)
        if method.streams and (least := least_budget(fixed)) > budget:
            warnings.warn(
                f"the centres and the samples cannot be streamed, so this fit may pass the memory "
                f"limit of {budget:,} bytes; a limit of {least:,} has room for them",
                RuntimeWarning,
                stacklevel=5,
            )
        needs = Needs(
            k, source.dtype, whole_for=None if method.streams else self.name, other_bytes=fixed
        )
        return workspace.dataset(needs, weights)

    def _fixed_bytes(self, source: Source, k: int) -> int:
        """What a fit takes however few of the rows it holds at a time."""
        (n, d), real = source.shape, center_dtype(source.dtype)
        centers = k * (d + 1) * self.method.center_value_bytes
        if real == np.float64 or self._weights is not None:  # their sums have more limbs
            centers += centers // 2
        row_bytes = row_bytes_of(source, real)
        sample = self._sampled * sample_rows(n, d, k) * (2 * row_bytes + 128)
        return centers + sample + self.method.own_bytes((n, d), row_bytes, k)

    def checkpoint(self, path: str | os.PathLike[str], settings: Settings) -> Checkpoint:
        init, options = settings.init, asdict(self.method)  # type: ignore[call-overload]
        decisive = {
            "method": self.name,
            "metric": self.metric,
            "k": settings.k,
            "init": init if isinstance(init, str) else hashlib.sha256(init.data).hexdigest()[:16],
            "n_init": settings.n_init,
            "max_iter": settings.max_iter,
            "tol": settings.tol,
            "improve": settings.improve,
            "random_state": self.seed,
            **{name: np.asarray(value).item() for name, value in options.items()},
        }
        return Checkpoint(Path(path), decisive, settings.seed)

    def solve(
        self,
        workspace: Workspace,
        dataset: Dataset,
        settings: Settings,
        journal: Checkpoint | None = None,
    ) -> Clustering:
        with progress_bar(self._progress, settings.max_iter) as bar:
            if dataset.local is not None:
                dataset.local.passes.on_progress = bar.show_pass if bar else None
            watch = Watch(self._callback, journal, bar.show_iteration if bar else None)
            settings = replace(
                settings, watch=watch, seed=journal.seed if journal else settings.seed
            )
            try:
                best = min(
                    self.method.solve(dataset, settings), key=lambda solution: solution.inertia
                )
            finally:
                if journal:
                    journal.flush()
        descent, medoids = best.descent, best.medoid_indices
        if descent.unfilled:
            warnings.warn(
                f"X has fewer than k = {settings.k} distinct rows of any weight, "
                "so some clusters are empty",
                RuntimeWarning,
                stacklevel=5,
            )
        return Clustering(
            centers=workspace.deliver(descent.centers),
            labels=workspace.deliver_rows(best.labels),
            inertia=float(best.inertia),
            n_iter=len(descent.history),
            converged=bool(descent.converged),
            n_passes=dataset.n_passes,
            backend=workspace.backend_name,
            history=descent.history,
            method=self.name,
            metric=self.metric,
            columns=workspace.source.columns,
            sketch_labels=best.sketch_labels and workspace.deliver_rows(best.sketch_labels),
            medoid_indices=None if medoids is None else workspace.deliver(medoids),
            _requested_backend=self.backend,
            _memory_limit=self.memory_limit,
        )
