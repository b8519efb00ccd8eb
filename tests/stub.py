"""`python -m tests.stub` writes gpukm/__init__.pyi, which shows `fit`'s options to editors.

They cannot run the code that derives the options from the table of methods.
"""

import ast
import inspect
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import gpukm
from gpukm.methods import METHODS
from gpukm.methods.option import options_of
from gpukm.options import DEFAULT_METHOD, methods_help

PATH = Path(gpukm.__file__).with_suffix(".pyi")
_HEAD = """\
# Written by `python -m tests.stub` from the table of methods. Do not edit.

import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypedDict, Unpack{overload}

import numpy as np

from gpukm import plot as plot
"""


def _literal(names):
    return f"Literal[{', '.join(map(repr, dict.fromkeys(names)))}]"


def _argument(name, meanings, shared):
    """`shared` options are those of every method that returns this kind of model."""
    first, choices = meanings[0], [choice for each in meanings for choice in each.choices]
    kinds = {_literal(choices) if each.choices else each.type.__name__ for each in meanings}
    kind = "Any" if any(each.type is Any for each in meanings) else " | ".join(sorted(kinds))
    if not shared or first.default is None or any(m.default != first.default for m in meanings):
        return f"{name}: {kind} | None = None"
    return f"{name}: {kind}" if first.required else f"{name}: {kind} = {first.default!r}"


def _docstring(methods):
    """The default method's overload has all of it, as editors show that until a method is typed."""
    if DEFAULT_METHOD in methods:
        return gpukm.fit.__doc__
    return gpukm.fit.__doc__.removesuffix(methods_help(METHODS)) + methods_help(methods)


def _fit(model, general):
    """`fit` for the methods that return `model`. `general` are the arguments of every method."""
    methods = {name: method for name, method in METHODS.items() if method.model is model}
    meanings = {}
    for method in methods.values():
        for name, option in options_of(method).items():
            meanings.setdefault(name, []).append(option)
    own = {
        name: _argument(name, all_, len(all_) == len(methods)) for name, all_ in meanings.items()
    }
    metrics = _literal(metric for method in methods.values() for metric in method.metrics)
    arguments = [
        "X: Any",
        *([own.pop("k")] if "k" in own else []),
        "*",
        f"method: {_literal(methods)}" + f" = {DEFAULT_METHOD!r}" * (DEFAULT_METHOD in methods),
        f"metric: {metrics} | None = None",
        *own.values(),
        *general,
    ]
    text = textwrap.indent(f'"""{_docstring(methods)}\n"""', "    ")
    return f"def fit({', '.join(arguments)},) -> {model.__name__}:\n{text}\n"


def text():
    (fit,) = ast.parse(inspect.getsource(gpukm.fit)).body
    defaults = {
        ast.unparse(argument): ast.unparse(default)
        for argument, default in zip(fit.args.kwonlyargs, fit.args.kw_defaults, strict=True)
        if argument.arg not in ("method", "metric")
    }
    # A TypedDict cannot show a default, so it takes only the arguments whose default is None.
    common = "".join(f"    {each}\n" for each, default in defaults.items() if default == "None")
    general = [f"{each} = {default}" for each, default in defaults.items() if default != "None"]
    general.append("**common: Unpack[_Common]")
    models = list(dict.fromkeys(method.model for method in METHODS.values()))
    several = len(models) > 1
    imports = [
        f"from {_home(name)} import {name} as {name}"
        for name in gpukm.__all__
        if name not in ("fit", "load")
    ]
    imports.append("from gpukm.data.preprocessing.transform import Missing, Scale")
    imports.sort(key=_import_order)
    returned = " | ".join(model.__name__ for model in models)
    return "\n".join(
        [
            _HEAD.format(overload=", overload" * several) + "\n".join(imports),
            f"\n__version__: str\n\n__all__ = {gpukm.__all__}\n",
            f"class _Common(TypedDict, total=False):\n{common}",
            *("@overload\n" * several + _fit(model, general) for model in models),
            f"def load(path: str | os.PathLike[str]) -> {returned}:",
            f'    """{gpukm.load.__doc__}"""',
        ]
    )


def _import_order(line):
    """As ruff sorts: by module, and then names in capitals first."""
    _, module, _, name, *_ = line.split()
    return module, not name.isupper(), name


def _home(name):
    """The module that gpukm/__init__.py takes a name from."""
    for node in ast.parse(inspect.getsource(gpukm)).body:
        if isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            return node.module
    return "gpukm.estimators"


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", "-q", PATH], check=True)
