"""`--scale` and `--missing`."""

from typing import Any

import click
import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.preprocessing.transform import MISSING, SCALES
from gpukm.models.model import Model


def flags(command: Any) -> Any:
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
        "or median.",
    )
    return scale(missing(command))


def unlabelled_counts(model: Model, X: Any, labels: HostArray, **running: Any) -> dict[str, int]:
    """For the report: the rows labelled -1 that were dropped, and those that are noise."""
    dropped = len(model._dropped_among(X, labels, **running).positions)
    counts = {"dropped": dropped} if model.missing == "drop" else {}
    if model._has_noise:
        counts["noise"] = int(np.count_nonzero(labels < 0)) - dropped
    return counts
