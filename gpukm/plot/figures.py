"""What every picture needs: its model, and a figure that a notebook shows once."""

from functools import partial
from typing import Any, TypeVar

from matplotlib import get_backend, pyplot

T = TypeVar("T")


def model_of(given: Any, kind: type[T]) -> T:
    """`given` may also be the fitted estimator whose result it is."""
    model = getattr(given, "result_", given)
    if not isinstance(model, kind):
        raise TypeError(
            f"this picture needs a fitted {kind.__name__}, and not {type(model).__name__}"
        )
    return model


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
