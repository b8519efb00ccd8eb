"""Figures that a notebook shows once."""

from functools import partial
from typing import Any

from matplotlib import get_backend, pyplot


def figure_for(figure: Any, width: float, height: float) -> Any:
    """The user's figure, or else a new one of this size in inches."""
    figure = figure or pyplot.figure(figsize=(width, height), layout="constrained")
    if figure.canvas.manager is not None and "inline" in get_backend():
        figure._repr_mimebundle_ = partial(_close_as_shown, figure)
    return figure


def _close_as_shown(figure: Any, **formats: Any) -> None:
    """A notebook shows a cell's value, and then each figure that is still open.

    IPython calls this as it shows the figure, and then draws it in the usual way.
    """
    if figure is figure.figure:  # a subfigure's value is only text
        pyplot.close(figure)
