"""What the commands write: tables, pictures and reports."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import numpy as np

from gpukm.io import find_files
from gpukm.io.archive import is_held_open, replacing
from gpukm.io.options import ReadOptions

_TABLES = (".csv", ".tsv", ".npy")
_PICTURES = (".png", ".svg", ".pdf")


class Output(click.Path):
    """Checked at once, so that no finished fit is lost for want of a place to put it."""

    def __init__(self, suffixes: Sequence[str] = ()) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)
        self._suffixes = suffixes

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(os.fsdecode(super().convert(value, param, ctx)))
        if self._suffixes and path.suffix.lower() not in self._suffixes:
            self.fail(f"{path} must end in {', '.join(self._suffixes)}", param, ctx)
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            self.fail(f"the folder {path.parent} does not exist, or cannot be written", param, ctx)
        if is_held_open(path):
            self.fail(f"{path} is open in another program: close it there", param, ctx)
        if self._suffixes == _PICTURES:
            import_module("gpukm.plot")  # which says so if Matplotlib is missing
            import_module("matplotlib.pyplot").switch_backend("agg")
        return path


TABLE, PICTURE, FILE = Output(_TABLES), Output(_PICTURES), Output()


def check_distinct(inputs: Iterable[Any], outputs: Iterable[Path | None]) -> None:
    files = [file for name in inputs if name for file in find_files(name, ReadOptions())]
    taken = {file.path.resolve() for file in files}
    for path in filter(None, outputs):
        # Another spelling may be the same file, where a file system ignores case.
        if path.resolve() in taken or any(_is_same(path, file.path) for file in files):
            raise click.UsageError(f"{path} would overwrite an input or another output")
        taken.add(path.resolve())


def _is_same(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def write_table(path: Path, values: Any, names: Sequence[str] | None) -> None:
    table, suffix = np.asarray(values), path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".npy":
            # Given a real file, NumPy writes past Python, and a failure has no cause.
            np.lib.format.write_array(SimpleNamespace(write=file.write), table)
        else:
            from gpukm.io.text import write_array

            write_array(file, table[:, None] if table.ndim == 1 else table, names or (), suffix)


def write_picture(path: Path, figure: Any) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)
    import_module("matplotlib.pyplot").close(figure)


def report(facts: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(_finite(facts)))
        return
    width = max(16, *(len(name) + 2 for name in facts))
    for name, value in facts.items():
        if isinstance(value, list | tuple):
            value = ", ".join(map(str, value[:30])) + ", ..." * (len(value) > 30)
        if value is not None:
            click.echo(name.ljust(width) + format(value, ".10g" * isinstance(value, float)))


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, Mapping):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
