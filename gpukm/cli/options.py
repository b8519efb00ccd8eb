"""Options that several commands have."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

import click
import numpy as np
from scipy.sparse import vstack

from gpukm.backends.numpy import NumpyBackend
from gpukm.data.coordinates import read_options_for
from gpukm.data.opening import check_size, open_source
from gpukm.io import File, FilesOnCluster, find_files
from gpukm.io.options import ReadOptions
from gpukm.methods import METHODS
from gpukm.methods.option import Option, options_of
from gpukm.metrics import METRICS
from gpukm.models.columns import with_columns
from gpukm.options import (
    DEFAULT_METHOD,
    all_options,
    check_unused,
    configure,
    option_choices,
    option_help,
)

Decorator = Callable[[Any], Any]
_CONNECT_SECONDS = 15
_READ_OPTIONS = [field.name for field in fields(ReadOptions)]
_COUNT = click.IntRange(0, 2**31)
_SHORT_FLAGS = {"k": ("-k",)}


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
    click.option(
        "--columns",
        multiple=True,
        help="Columns to use: names, numbers from 1, or 2-5; name:7 or place:7 if 7 could be both.",
    ),
    click.option("--exclude", multiple=True, help="Columns to leave out."),
    click.option("--array", help="The array of an .npz file."),
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--header/--no-header", default=None, help="Whether a table has one."),
    click.option("--skip-rows", type=_COUNT, default=0, help="Lines to leave out at the top."),
    click.option("--skip-footer", type=_COUNT, default=0, help="Lines to leave out at the end."),
    click.option(
        "--totals",
        type=click.Choice(["drop", "keep"]),
        help="What to do with rows that look like totals or averages.",
    ),
    click.option("--na-values", multiple=True, help="Another way to write a missing value."),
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


def fitting(*but: str) -> Decorator:
    """The flags of a fit, with one for each option of any method `but` those named."""
    return _together(
        click.option(
            "--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD, show_default=True
        ),
        click.option(
            "--metric",
            type=click.Choice(list(METRICS)),
            help="By default the method's. For a latitude and a longitude in degrees, haversine-km "
            "gives distances in km; haversine is in radians.",
        ),
        click.option("--seed", "random_state", type=int, help="Makes the result repeatable."),
        click.option("--weights", metavar="FILE", help="One column, with a weight for each row."),
        click.option("--progress/--no-progress", default=None, help="By default, on a terminal."),
        *(_flag(name, meanings) for name, meanings in all_options().items() if name not in but),
    )


def _flag(name: str, meanings: Mapping[str, Option]) -> Decorator:
    """Its value is None unless it is given, so that each method's own default holds."""
    flag, help = _flag_name(name), option_help(meanings)
    kinds = {option.type for option in meanings.values()}
    choices = option_choices(meanings)
    if kinds == {bool}:
        return click.option(f"{flag}/--no-{flag[2:]}", name, default=None, help=help)
    if Any in kinds:
        return click.option(flag, name, metavar=f"[{' | '.join([*choices, 'FILE'])}]", help=help)
    kind: Any = click.Choice(choices) if kinds == {str} and choices else _number_or_text
    if kinds in ({int}, {float}):
        (kind,) = kinds
    return click.option(*_SHORT_FLAGS.get(name, ()), flag, name, type=kind, help=help)


def _flag_name(option: str) -> str:
    return "--clusters" if option == "k" else "--" + option.replace("_", "-")


def _number_or_text(text: str) -> Any:
    """For a name that is of different types in different methods, each of which checks it."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def input_files(options: Mapping[str, Any]) -> list[str | None]:
    """The names of all that a fit reads, among them a start that --init names."""
    start = options.get("init")
    others = options["weights"], options.get("connectivity")
    return [*options["files"], *others, start if os.path.isfile(start or "") else None]


def files_of(options: Mapping[str, Any], known_columns: tuple[str, ...] | None) -> list[File]:
    """Those that the `reading` options name, each with how to read it."""
    given = {name: options[name] for name in _READ_OPTIONS if name in options}
    by_name = None if options["columns"] or options["exclude"] else known_columns
    plain = read_options_for(options.get("metric"))()
    files: list[File] = []
    for pattern in options["files"]:
        found = with_columns(pattern, by_name)  # the pattern itself, if names cannot find them
        files += find_files(pattern, plain) if found is pattern else found
    return [replace(file, options=replace(file.options, **given)) for file in files]


@contextmanager
def opened(options: dict[str, Any], known_columns: tuple[str, ...] | None = None) -> Iterator[Any]:
    """X, from the `reading` options and the scheduler, which it takes out of `options`."""
    files = files_of(options, known_columns)
    for name in ("files", *_READ_OPTIONS):
        options.pop(name, None)
    if (scheduler := options.pop("scheduler")) is None:
        yield open_source(files, NumpyBackend(), "the files")
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            '--scheduler needs Dask: pip install "dask[array,distributed]"'
        ) from error
    with Client(scheduler, timeout=_CONNECT_SECONDS):
        yield FilesOnCluster([replace(file, path=file.path.absolute()) for file in files])


def fit_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The `fitting` flags as the arguments of `gpukm.fit`, with the files that they name read."""
    weights = options.pop("weights")
    if weights is not None:
        weights = _small_table(weights)
        if weights.shape[1] != 1:
            raise ValueError(f"the weights must be one column, not {weights.shape[1]}")
        weights = weights[:, 0]
    own = options_of(METHODS[options["method"]])
    with _naming_flags():
        for name in all_options().keys() - own.keys():
            check_unused(name, options.get(name), options["method"])
    for name, option in own.items():
        value, flag = options.get(name), _flag_name(name)
        if option.required and name in options and value is None:
            raise click.UsageError(f"Missing option '{flag}', which {options['method']} needs.")
        if option.type is Any and value is not None and value not in option.choices:
            if not os.path.exists(value):
                names = f"neither a file nor one of {', '.join(option.choices)}"
                raise click.BadParameter(
                    f"{value!r} is {names if option.choices else 'not a file'}", param_hint=flag
                )
            options[name] = _small_table(value, keeps_sparse=name == "connectivity")
    for name in all_options().keys() & options.keys():
        if options[name] is None:
            del options[name]
    return options | {"sample_weight": weights}


def check_method(arguments: Mapping[str, Any]) -> None:
    """Refuses what `fit_arguments` gave, if no data could make it right."""
    given = {name: arguments[name] for name in all_options().keys() & arguments.keys()}
    with _naming_flags():
        configure(arguments["method"], arguments["metric"], given)


@contextmanager
def _naming_flags() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        # Other options' names are also plain words.
        names = "|".join(name for name in all_options() if "_" in name)
        message = re.sub(rf"\b({names})\b", lambda match: _flag_name(match[0]), str(error))
        raise ValueError(message) from None


def _small_table(path: str, keeps_sparse: bool = False) -> Any:
    from gpukm.io.layout import UnclearHeader

    # No flag is for this file, and a row too many is refused later.
    options = ReadOptions(totals="keep")
    try:
        source = open_source(find_files(path, options), NumpyBackend())
    except UnclearHeader:
        source = open_source(find_files(path, replace(options, header=False)), NumpyBackend())
    check_size(source)
    if keeps_sparse and source.stored is not None:
        return vstack(list(source.pieces(1 << 16)))
    return np.concatenate([np.array(piece, np.float64) for piece in source.pieces(1 << 16)])
