"""`--categorical`, `--scale` and `--missing`."""

import warnings
from typing import Any

import click
import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.one_hot import places_in_x
from gpukm.data.preprocessing.transform import MISSING, SCALES
from gpukm.models.model import Model
from gpukm.sources.categories import EMPTY_WORDS, key_of
from gpukm.sources.source import Source

_MOST_LISTED = 5


def flags(command: Any) -> Any:
    categorical = click.option(
        "--categorical",
        multiple=True,
        help="Columns of text, booleans or codes to cluster as categories.",
    )
    weight = click.option(
        "--categorical-weight",
        type=float,
        default=1.0,
        show_default=True,
        help="How far apart two categories are, in standard deviations of the other columns; with "
        "--scale minmax or robust, in their ranges or interquartile ranges.",
    )
    na_category = click.option(
        "--na-category",
        "na_categories",
        multiple=True,
        help="A word such as NA that is a category, and no missing value.",
    )
    scale = click.option(
        "--scale",
        type=click.Choice(SCALES),
        help="Put the columns on one scale: by mean and standard deviation, by range, or by "
        "median and quartiles. Centres stay in the original units.",
    )
    missing = click.option(
        "--missing",
        type=click.Choice(MISSING),
        default="error",
        show_default=True,
        help="What an empty cell does: stop the fit, leave its row out, or take its column's mean "
        "or median (for categories, their shares or the commonest).",
    )
    return categorical(weight(na_category(scale(missing(command)))))


def note_unseen(model: Model, X: Any) -> None:
    """Says which categories of new rows the fit did not have."""
    if not isinstance(X, Source):  # the rows are on a cluster
        return
    for place, column in zip(places_in_x(model._categorical), model._categorical, strict=True):
        tally, known = X.tallies[place], EMPTY_WORDS.union(map(key_of, column.categories))
        if unseen := [repr(name[:40]) for key, name in tally.names().items() if key not in known]:
            listed = ", ".join(unseen[:_MOST_LISTED]) + ", ..." * (len(unseen) > _MOST_LISTED)
            warnings.warn(
                f"column {column.name!r} has categories that the fit did not, each of which is "
                f"equally far from all the fit's: {listed}",
                UserWarning,
                stacklevel=2,
            )


def unlabelled_counts(model: Model, X: Any, labels: HostArray, **running: Any) -> dict[str, int]:
    """For the report: the rows labelled -1 that were dropped, and those that are noise."""
    dropped = len(model._dropped_among(X, labels, **running).positions)
    counts = {"dropped": dropped} if model.missing == "drop" else {}
    if model._has_noise:
        counts["noise"] = int(np.count_nonzero(labels < 0)) - dropped
    return counts
