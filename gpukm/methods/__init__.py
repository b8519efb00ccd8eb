"""The algorithms, one a file. To add one, write its dataclass and name it here."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from gpukm import checks
from gpukm.methods.fekm import Fekm
from gpukm.methods.kmeans import Lloyd
from gpukm.methods.medians import Medians
from gpukm.methods.medoids import Medoids
from gpukm.methods.minibatch import MiniBatch
from gpukm.methods.problem import Method
from gpukm.methods.project import Project
from gpukm.methods.sparsify import Sparsify

METHODS: dict[str, type[Method]] = {
    "lloyd": Lloyd,
    "project": Project,
    "sparsify": Sparsify,
    "fekm": Fekm,
    "minibatch": MiniBatch,
    "medians": Medians,
    "medoids": Medoids,
}


def configure(name: str, **options: Any) -> Method:
    """The method with the options that are not None."""
    checks.one_of("method", name, METHODS)
    given = {option: value for option, value in options.items() if value is not None}
    for option in given.keys() - _options(METHODS[name]):
        owners = methods_that(lambda method: option in _options(method))  # noqa: B023
        if not owners:
            raise TypeError(f"no method has the option {option!r}")
        raise ValueError(f"{option} is an option of method {owners}, not of {name!r}")
    return METHODS[name](**given)


def checked_metric(name: str, metric: str | None) -> str:
    metrics = METHODS[name].metrics
    if metric is None:
        return next(iter(metrics))
    checks.one_of("metric", metric, Medoids.metrics)
    if metric not in metrics:
        owners = methods_that(lambda method: metric in method.metrics)
        raise ValueError(f"metric {metric!r} is for method {owners}, not for {name!r}")
    return metric


def methods_that(can: Callable[[type[Method]], bool]) -> str:
    return " or ".join(repr(name) for name, method in METHODS.items() if can(method))


def _options(method: Any) -> set[str]:
    return {field.name for field in fields(method)}
