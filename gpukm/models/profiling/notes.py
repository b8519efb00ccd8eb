"""What looks wrong in a fit, and what to try."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpukm.backends.protocol import Backend, HostArray, Rows
from gpukm.models.profiling.printing import listed
from gpukm.neighbors.core import core_distances
from gpukm.neighbors.space import Space
from gpukm.sources.source import Source

if TYPE_CHECKING:
    from gpukm.models.model import Model

_NEARLY_ALL = 0.9  # a column with this fraction of the variance gets a note
_FEWEST_IDS = 20  # fewer whole numbers are all different by chance too often
_LARGE_CLUSTERS = 10  # rows on average; among smaller ones, a cluster of one is no surprise
_MOST_LOCATED = 100_000  # rows; finding a row's line reads a file up to it
_MOST_LISTED = 5
_ID_NAME = r"(^|[\W_])(?i:id|key|no|nr|code|index|uid)\W*$|[a-z]Id$|ID$"
_AGAINST_LONE_ROWS = {
    "dbscan": "raise --min-samples",
    "hdbscan": "raise --min-cluster-size",
    "agglomerative": "ask for fewer clusters, or use --method hdbscan, which calls outliers noise",
    "leiden": "raise --n-neighbors, or lower --resolution",
    "spectral": "raise --n-neighbors",
    "balanced": "raise --size-min",
}


def on_variance(columns: Sequence[str], shares: HostArray, can_scale: bool) -> str | None:
    largest = int(shares.argmax())
    if shares[largest] < _NEARLY_ALL or np.count_nonzero(shares) < 2:
        return None
    percent = min(np.floor(1000 * shares[largest]) / 10, 99.9)
    text = f"{columns[largest]!r} holds {percent:g}% of the variance, so it decides the clusters"
    if not can_scale:
        return f"{text}."
    return (
        f"{text}. To weigh the columns alike, use --scale standard (in Python, scale='standard')."
    )


def on_ids(columns: Sequence[str], rows: HostArray, positions: HostArray, n: int) -> str | None:
    """`rows` are those at these `positions` among n, in X's units."""
    if len(rows) < _FEWEST_IDS or len(columns) < 2:
        return None
    # A few rows rule out nearly every column of wide data.
    head = np.sort(rows[:_FEWEST_IDS], axis=0)
    may_be = (head == head.round()).all(axis=0) & (np.diff(head, axis=0) != 0).all(axis=0)
    ids = [
        repr(columns[i])
        for i in np.flatnonzero(may_be).tolist()
        if _is_id(columns[i], rows[:, i], positions, n)
    ]
    if not ids:
        return None
    subject, it = ("looks like an id", "it") if len(ids) == 1 else ("look like ids", "them")
    return (
        f"{listed(ids, _MOST_LISTED)} {subject}, with another whole number in each row, and "
        f"rows with close ids need not be alike. Leave {it} out with --exclude (in Python, "
        "exclude=[...])."
    )


def _is_id(name: str, values: HostArray, positions: HostArray, n: int) -> bool:
    """Distinct whole numbers, such as incomes, must also be named as an id or count the rows."""
    gaps = np.diff(np.sort(values))
    if (values != values.round()).any() or not gaps.all():
        return False
    is_even = np.ptp(np.diff(values) / np.diff(positions)) == 0
    is_dense = np.median(gaps) <= np.ceil(n / len(values))
    return bool(is_even or is_dense or re.search(_ID_NAME, name))


def on_lone_rows(
    model: "Model", sizes: HostArray, labels: HostArray | None, source: Source
) -> str | None:
    """`labels` are those of the source's rows, if they are known."""
    lone = np.flatnonzero(sizes == 1).tolist()
    if not lone or sizes.sum() < _LARGE_CLUSTERS * len(sizes):
        return None
    advice = _AGAINST_LONE_ROWS.get(
        model.method, "use --method balanced with --size-min, which keeps every cluster that large"
    )
    if len(lone) > 1:
        numbers = listed(list(map(str, lone)), _MOST_LISTED)
        return (
            f"clusters {numbers} have only one row each, and those are "
            f"probably outliers. Correct them or leave them out, or {advice}."
        )
    rows = [] if labels is None else np.flatnonzero(labels[:_MOST_LOCATED] == lone[0]).tolist()
    where = f" ({source.locate(rows[0])})" if rows else ""
    return (
        f"cluster {lone[0]} has only one row{where}, which is probably an outlier. Correct it or "
        f"leave it out, or {advice}."
    )


def on_all_noise(model: "Model", backend: Backend, rows: Rows | None, n: int) -> str:
    """`rows` are a sample of the n, scaled as in the fit; None if X held distances."""
    if model.method != "dbscan":
        return (
            "every row is noise, as the rows never split into two dense groups that are large "
            "enough. Lower --min-cluster-size or --min-samples, or say --allow-single-cluster."
        )
    eps, min_samples = vars(model)["eps"], vars(model)["min_samples"]
    text = f"every row is noise, as none has {min_samples} rows within eps = {eps:g}."
    if rows is not None and 1 < min_samples <= n:
        rank = max(round(min_samples * rows.shape[0] / n), 2)
        cores = core_distances(Space.of(backend, backend.to_device(rows), model.metric), rank)
        if (wider := float(f"{np.quantile(cores, 0.75):.2g}")) > eps:
            return f"{text} Try --eps {wider:g}, or --method hdbscan, which needs no eps."
    return f"{text} Raise --eps, lower --min-samples, or use --method hdbscan, which needs no eps."
