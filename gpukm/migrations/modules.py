"""The private modules that the pickles of releases 0.1.0 and 0.2.0 name.

Pickle imports each class by that path. Where the module or the class has since moved or gone, a
public name leads to today's, and a private class is replaced by a bare holder of its values,
which `pickles.py` converts.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self


class _Attributes:
    """Stands in for a dataclass."""


class _Values(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *values: Any) -> Self:
        return super().__new__(cls, values)


def _public(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names)


_NAMES: dict[str, dict[str, Any]] = {
    "gpukm.api": _public("fit", "linkage", "load"),
    "gpukm.batch": _public("fit_batch"),
    "gpukm.choice": _public("Choice", "choose_k"),
    "gpukm.estimators": _public("KMeans", "KMedians", "KMedoids", "MiniBatchKMeans"),
    "gpukm.methods.descent": _public("Iteration"),
    "gpukm.result": _public("Clustering", "load"),
    "gpukm.backends.mixture.components": {"Components": _Attributes},
    "gpukm.backends.mixture.screen": {"Screen": _Values},
    "gpukm.data.preprocessing.transform": {"Preprocessing": _Attributes},
    "gpukm.estimators.pairwise": {"PairwiseMetric": _Attributes},
    "gpukm.models.mixture.gaussians": {"Gaussians": _Attributes},
    "gpukm.models.scaled_centers": {"ScaledCenters": _Values},
}
_PACKAGES = {name[:end] for name in _NAMES for end, letter in enumerate(name) if letter == "."}


def _look_up(module: str, name: str) -> Any:
    if name not in _NAMES[module]:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return _NAMES[module][name] or getattr(import_module("gpukm"), name)


class _MissingModules(MetaPathFinder, Loader):
    """The last on `sys.meta_path`, so it is asked only for modules that are not there."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NAMES or name in _PACKAGES else None

    def exec_module(self, module: ModuleType) -> None:
        keep_released_paths()


_FINDER = _MissingModules()


def keep_released_paths() -> None:
    """Covers the modules that are gone, and those that have been imported so far."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)
    for name in _NAMES:
        if module := sys.modules.get(name):
            vars(module).setdefault("__getattr__", partial(_look_up, name))
    for name in _PACKAGES:
        if module := sys.modules.get(name):
            vars(module).setdefault("__path__", [])  # it may have become a plain module
