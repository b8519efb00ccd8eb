"""`--scale` and `--missing`."""

from typing import Any

import click
import numpy as np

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


def dropped_count(model: Model, labels: Any) -> dict[str, int]:
    """For the report."""
    if model.missing != "drop":
        return {}
    return {"dropped": int(np.count_nonzero(np.asarray(labels) < 0))}
