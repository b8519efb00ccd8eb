"""Options that several commands have."""

import codecs
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import click
import numpy as np

from gpukm.backends.numpy import NumpyBackend
from gpukm.backends.protocol import HostArray
from gpukm.methods import METHODS
from gpukm.methods.medoids import Medoids
from gpukm.methods.seeding import SEEDINGS
from gpukm.sources import check_size, open_source
from gpukm.sources.files import FilesOnCluster, find_files
from gpukm.sources.files.options import ReadOptions

Decorator = Callable[[Any], Any]
_CONNECT_SECONDS = 15


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _delimiter(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and len(value) != 1:
        raise click.BadParameter("give one character, or 'tab' or 'space'")
    return value


def _encoding(context: click.Context, parameter: click.Parameter, value: str) -> str:
    try:
        "a".encode(value)  # refuses codecs that are not for text
        name = codecs.lookup(value).name
    except LookupError as error:
        raise click.BadParameter(str(error)) from error
    return "utf-8-sig" if name == "utf-8" else name


reading = _together(
    click.argument("files", nargs=-1, required=True),
    click.option("--columns", multiple=True, help="Columns to use: names, numbers from 1, or 2-5."),
    click.option("--exclude", multiple=True, help="Columns to leave out."),
    click.option("--array", help="The array of an .npz file."),
    click.option("--header/--no-header", default=None, help="Whether a text table has one."),
    click.option("--delimiter", callback=_delimiter, help="Of a text table."),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark of a text table."
    ),
    click.option(
        "--encoding", default="utf-8", callback=_encoding, help="Of a text table; UTF-8 by default."
    ),
)

running = _together(
    click.option("--backend", default="auto", help="auto, numpy, cuda or cuda:N."),
    click.option("--memory-limit", help="Such as 2GB; larger data is streamed."),
    click.option(
        "--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers can read FILES."
    ),
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

fitting = _together(
    click.option("--method", type=click.Choice(list(METHODS)), default="lloyd", show_default=True),
    click.option("--metric", type=click.Choice(list(Medoids.metrics))),
    click.option(
        "--init", default="k-means++", help="k-means++, 'k-means||', random, or a file of centres."
    ),
    click.option("--n-init", type=int, default=1, help="How many starts to try."),
    click.option("--max-iter", type=int, default=300, show_default=True),
    click.option("--tol", type=float, default=1e-4, show_default=True),
    click.option("--seed", "random_state", type=int, help="Makes the result repeatable."),
    click.option("--weights", metavar="FILE", help="One column, with a weight for each row."),
    click.option("--progress/--no-progress", default=None, help="By default, on a terminal."),
    click.option("--dim", type=int, help="(project, sparsify) Columns to project to."),
    click.option("--eps", type=float, help="(project) Sets dim to k / eps²."),
    click.option("--projection", type=click.Choice(["sign", "pca"]), help="(project)"),
    click.option("--keep", type=float, help="(sparsify) The share of entries to keep."),
    click.option("--sampling", type=click.Choice(["magnitude", "uniform"]), help="(sparsify)"),
    click.option("--refine", type=int, help="(project, sparsify) Exact iterations afterwards."),
    click.option("--sample-size", type=int, help="(fekm) Rows of the trial run."),
    click.option("--radius-factor", type=float, help="(fekm) Of the confidence radii."),
    click.option("--max-boundary", type=float, help="(fekm) The share of rows to keep."),
    click.option("--batch-size", type=int, help="(minibatch)"),
)


@contextmanager
def opened(options: dict[str, Any], known_columns: tuple[str, ...] | None = None) -> Iterator[Any]:
    """X, from the `reading` options and the scheduler, which it takes out of `options`."""
    given = {
        field.name: options.pop(field.name)
        for field in fields(ReadOptions)
        if field.name in options
    }
    how = ReadOptions(known_columns=known_columns or (), **given)
    files = [file for pattern in options.pop("files") for file in find_files(pattern, how)]
    if (scheduler := options.pop("scheduler")) is None:
        yield open_source(files, NumpyBackend(), "the files")
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            "--scheduler needs Dask: pip install 'dask[array,distributed]'"
        ) from error
    with Client(scheduler, timeout=_CONNECT_SECONDS):
        yield FilesOnCluster([replace(file, path=file.path.absolute()) for file in files])


def with_arrays(options: dict[str, Any]) -> dict[str, Any]:
    """The `fitting` options, with the files that they name read."""
    weights = options.pop("weights")
    if weights is not None:
        weights = _small_table(weights)
        if weights.shape[1] != 1:
            raise ValueError(f"the weights must be one column, not {weights.shape[1]}")
        weights = weights[:, 0]
    init = options["init"]
    if init not in SEEDINGS:
        if not os.path.exists(init):
            raise click.BadParameter(
                f"{init!r} is neither a file nor one of {', '.join(SEEDINGS)}", param_hint="--init"
            )
        init = _small_table(init)
    return options | {"init": init, "sample_weight": weights}


def _small_table(path: str) -> HostArray:
    source = open_source(path, NumpyBackend())
    check_size(source)
    return np.concatenate([np.array(piece, np.float64) for piece in source.pieces(1 << 16)])
