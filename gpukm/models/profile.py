"""What each cluster is like: `Model.profile`."""

from dataclasses import dataclass
from html import escape
from typing import Any, Protocol

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.data.dataset import Dataset
from gpukm.data.sample import SampleIndices
from gpukm.data.stats import LARGEST_VALUE
from gpukm.sources.source import Source

_SAMPLE_ROWS, _SAMPLE_VALUES = 5000, 1 << 20
_FEW_ROWS = 32  # up to this many times the sample's rows, a pass beats fetching them one by one
_NEARLY_ALL = 0.9  # a column with this fraction of the variance gets a note
_LEAST_DEVIATION = 0.25  # in standard deviations; a smaller one is not reported as distinctive
_SHOWN_CLUSTERS, _SHOWN_COLUMNS = 30, 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Profile:
    """A description of k clusters in d columns, which prints as a table. The arrays are NumPy's.

    Attributes:
        columns: The columns' names; "column 1" and so on if X had none.
        sizes: How many rows each cluster has.
        shares: The same, over all the rows that were not dropped.
        noise: How many of those rows are in no cluster.
        centers: k x d, in X's own units. For a model without centres, the clusters' means.
        deviations: k x d: how many standard deviations of a column the centre lies above its mean.
        variance_shares: Each column's share of the variance of the rows, as the fit compared them.
        note: Says so if one column holds nearly all of that variance; otherwise None.
    """

    __module__ = "gpukm"  # pickles name the public path

    columns: tuple[str, ...]
    sizes: HostArray
    shares: HostArray
    centers: HostArray
    deviations: HostArray
    variance_shares: HostArray
    note: str | None
    noise: int = 0

    def distinctive(self, cluster: int, count: int = 3) -> dict[str, float]:
        """The deviations of up to `count` columns that set a cluster apart, the largest first."""
        deviations = self.deviations[cluster]
        order = np.argsort(-np.abs(deviations), kind="stable")[:count]
        order = order[np.abs(deviations[order]) >= _LEAST_DEVIATION]
        return {self.columns[column]: float(deviations[column]) for column in order}

    def to_records(self) -> list[dict[str, Any]]:
        """A dictionary of plain values for each cluster, for JSON or `pandas.json_normalize`."""
        return [
            {
                "cluster": cluster,
                "size": int(self.sizes[cluster]),
                "share": float(self.shares[cluster]),
                "center": dict(zip(self.columns, center, strict=True)),
                "distinctive": self.distinctive(cluster),
            }
            for cluster, center in enumerate(self.centers.tolist())
        ]

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self._text(), self.note and f"Note: {self.note}"]))

    def _text(self) -> str:
        table = self._cells()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in table)
        return "\n".join(filter(None, [*lines, self._omissions()]))

    def _repr_html_(self) -> str:
        """For a notebook."""
        head, *body = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(self._cells())
            for tag in ["td" if index else "th"]
        )
        notes = "".join(f"<p>{escape(text)}</p>" for text in (self._omissions(), self.note) if text)
        rows = "".join(f"<tr>{row}</tr>" for row in body)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>{notes}"

    def _telling_columns(self, count: int) -> HostArray:
        """Up to `count` columns, those in which the centres differ most, in X's order."""
        separation = self.shares @ np.square(self.deviations)
        return np.sort(np.argsort(-separation, kind="stable")[:count])

    def _cells(self) -> list[list[str]]:
        shown = self._telling_columns(_SHOWN_COLUMNS)
        names = [_printable(self.columns[column]) for column in shown]
        table = [["cluster", "size", "share", *names, "set apart by (standard deviations)"]]
        for cluster, center in enumerate(self.centers[:_SHOWN_CLUSTERS, shown].tolist()):
            counts = str(cluster), str(self.sizes[cluster]), f"{self.shares[cluster]:.1%}"
            apart = (f"{_printable(n)} {by:+.1f}" for n, by in self.distinctive(cluster).items())
            table.append([*counts, *map(short_number, center), ", ".join(apart)])
        if self.noise:
            share = self.noise / (self.noise + self.sizes.sum())
            table.append(["noise", str(self.noise), f"{share:.1%}", *[""] * (len(shown) + 1)])
        return table

    def _omissions(self) -> str:
        k, d = self.centers.shape
        parts = [f"the first {_SHOWN_CLUSTERS} of {k} clusters"] * (k > _SHOWN_CLUSTERS)
        parts += [f"the {_SHOWN_COLUMNS} of {d} columns that differ most"] * (d > _SHOWN_COLUMNS)
        return f"Shown: {', and '.join(parts)}." if parts else ""


def short_number(value: float) -> str:
    """Four digits, but no exponent for an amount such as 52,300."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _printable(name: str) -> str:
    """A heading may hold line breaks, or codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in name)


class _Described(Protocol):
    """What a profile needs to know of a model."""

    @property
    def metric(self) -> str: ...
    @property
    def columns(self) -> tuple[str, ...] | None: ...
    @property
    def scale(self) -> str | None: ...
    @property
    def _follows_units(self) -> bool: ...


def profile_of(
    model: _Described,
    data: Dataset,
    weights: HostArray | None,
    centers: HostArray,
    compared: HostArray,
    sizes: HostArray,
    noise: int,
) -> Profile:
    """`centers` are in X's units. `compared` are the same centres, scaled as the rows are."""
    assert data.session is not None
    source = data.session.source
    n, d = data.shape
    values = d if source.stored is None else source.stored // n + 1
    size = min(n, _SAMPLE_ROWS, max(_SAMPLE_VALUES // values, 256))
    sample = SampleIndices.draw(n, size, weights, 0)
    rows = _sampled_rows(data, source, sample, model.metric == "cosine")
    means, variances = _means_and_variances(rows, sample.weights)
    deviations = np.zeros(centers.shape)
    known = (variances > 0) & ~np.isnan(compared)  # a cluster without weight has no mean
    np.divide(compared - means, np.sqrt(variances), deviations, where=known)
    variance_shares = variances / (variances.sum() or 1)
    columns = _distinct_names(model.columns, d)
    can_scale = model.scale != "standard" and not issparse(rows)
    return Profile(
        columns=columns,
        sizes=sizes,
        shares=sizes / max(sizes.sum() + noise, 1),
        noise=noise,
        centers=centers,
        deviations=deviations,
        variance_shares=variance_shares,
        note=_variance_note(columns, variance_shares, can_scale) if model._follows_units else None,
    )


def _sampled_rows(data: Dataset, source: Source, sample: SampleIndices, cosine: bool) -> Any:
    """On the host, in float64, and as the metric compares them."""
    backend = data.backend
    if (rows := _fetched_one_by_one(data, source, sample.positions)) is None:
        rows = backend.to_host(data.gather(sample).rows)
    elif cosine and np.isfinite(rows).all():
        rows = backend.to_host(backend.unit_rows(backend.to_device(rows)))
    rows = rows.astype(np.float64)
    if not (np.abs(rows.data if issparse(rows) else rows) <= LARGEST_VALUE).all():
        data.stats()  # it raises the error that says where
    return rows


def _fetched_one_by_one(data: Dataset, source: Source, positions: HostArray) -> HostArray | None:
    """The sample, read without a pass over X. None if that is impossible, or no faster."""
    in_memory = source.array is not None
    few = source.shape[0] <= _FEW_ROWS * len(positions)
    if in_memory or few or source.stored is not None or not source.has_cheap_rows:
        return None
    rows = np.empty((len(positions), source.shape[1]), data.dtype)
    for place, position in enumerate(positions.tolist()):
        if (row := source.row(position)) is None:
            return None
        rows[place] = data.backend.to_host(row)[0]
    return rows


def _means_and_variances(rows: Any, weights: HostArray | None) -> tuple[HostArray, HostArray]:
    """Without BLAS, whose order of addition depends on the machine."""
    n, d = rows.shape
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    if not issparse(rows):
        about_first = rows - rows[0]  # so that a constant column has no variance at all
        shifts = (about_first * shares[:, None]).sum(axis=0)
        return rows[0] + shifts, (np.square(about_first - shifts) * shares[:, None]).sum(axis=0)
    own, columns = np.repeat(shares, np.diff(rows.indptr)), rows.indices
    means = np.bincount(columns, own * rows.data, d)
    unstored = np.where(np.bincount(columns, minlength=d) < n, 1 - np.bincount(columns, own, d), 0)
    squares = np.bincount(columns, own * np.square(rows.data - means[columns]), d)
    variances = squares + unstored.clip(min=0) * np.square(means)
    return means, np.where(variances > np.square(1e-12 * means), variances, 0)


def _distinct_names(columns: tuple[str, ...] | None, d: int) -> tuple[str, ...]:
    """Columns are counted from 1, as the command line's flags count them."""
    if columns is None:
        return tuple(f"column {place + 1}" for place in range(d))
    if len(set(columns)) == d:
        return columns
    return tuple(f"{name} (column {place + 1})" for place, name in enumerate(columns))


def _variance_note(columns: tuple[str, ...], shares: HostArray, can_scale: bool) -> str | None:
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
