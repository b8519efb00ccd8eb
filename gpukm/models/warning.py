"""The class of the warning that a fit has left clusters empty."""

import sys
from functools import cache


def empty_clusters_warning() -> type[Warning]:
    """A RuntimeWarning, and scikit-learn's ConvergenceWarning too if the program has loaded that.

    No filter can name that class before then, and importing it would take a second.
    """
    return _both() if "sklearn.exceptions" in sys.modules else RuntimeWarning


@cache
def _both() -> type[Warning]:
    from sklearn.exceptions import ConvergenceWarning

    return type(
        "EmptyClustersWarning", (ConvergenceWarning, RuntimeWarning), {"__module__": __name__}
    )


def __getattr__(name: str) -> type[Warning]:
    """For pickle, which carries a warning that was raised as an error out of a worker process."""
    if name != "EmptyClustersWarning":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _both()
