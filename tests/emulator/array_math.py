"""CuPy's general array operations, for scripts and the benchmark.

Only a process that is emulated as a whole has them, so tests still hold the backend to arrays.py.
"""

import operator
from types import SimpleNamespace

import numpy as np

from tests.emulator import arrays


def _values(argument):
    if isinstance(argument, np.ndarray):
        raise TypeError(f"Unsupported type {type(argument)}")
    return arrays.contents(argument) if isinstance(argument, arrays.ndarray) else argument


def _on_device(function):
    def call(*arguments, **options):
        with np.errstate(all="ignore"):
            result = function(*map(_values, arguments), **options)
        return None if result is None else arrays._filled(np.asarray(result))

    return call


def _getitem(array, index):
    """NumPy's arrays may index CuPy's."""
    parts = index if isinstance(index, tuple) else (index,)
    if not any(isinstance(part, np.ndarray | arrays.ndarray) for part in parts):
        return array._view(array._values[index])
    parts = tuple(part if isinstance(part, np.ndarray) else _values(part) for part in parts)
    return arrays._filled(arrays.contents(array)[parts])


def _astype(array, dtype, copy=True):
    if not copy and array.dtype == dtype:
        return array
    return arrays._filled(arrays.contents(array).astype(dtype))


def _asarray(a, dtype=None):
    array = arrays.asarray(a)
    return array if dtype is None else _astype(array, dtype, copy=False)


def _default_rng(seed=None):
    random = np.random.default_rng(seed)
    names = "random", "standard_normal", "integers"
    return SimpleNamespace(**{name: _on_device(getattr(random, name)) for name in names})


METHODS = {
    **{
        f"__{name}__": _on_device(getattr(operator, name))
        for name in ("mul", "truediv", "pow", "matmul", "gt")
    },
    **{name: _on_device(getattr(np, name)) for name in ("sum", "min", "max", "argmin")},
    "__rmul__": _on_device(operator.mul),
    "__getitem__": _getitem,
    "__int__": lambda array: int(array.get()),
    "__float__": lambda array: float(array.get()),
    "astype": _astype,
}
FUNCTIONS = {
    **{
        name: _on_device(getattr(np, name))
        for name in ("arange", "bincount", "copyto", "empty_like", "where", "zeros_like")
    },
    **{name: _on_device(getattr(np, name)) for name in ("exp", "log")},
    "asarray": _asarray,
    "asnumpy": lambda a: a.get() if isinstance(a, arrays.ndarray) else np.asarray(a),
    "add": SimpleNamespace(at=_on_device(np.add.at)),
    "random": SimpleNamespace(default_rng=_default_rng),
}


def add_to(cupy):
    vars(cupy).update(FUNCTIONS)
    for name, method in METHODS.items():
        setattr(cupy.ndarray, name, method)
