"""What was read, what was left out and how the rest was clustered, as headings with their text."""

from collections.abc import Iterator

from gpukm.metrics import OF_PAIRS
from gpukm.models.profiling.printing import listed
from gpukm.report.findings import Findings
from gpukm.report.words import counted

_MOST_LISTED = 30
_METHOD_NAMES = {
    "lloyd": "k-means",
    "fekm": "k-means",
    "minibatch": "Mini-batch k-means",
    "multilevel": "Multilevel k-means",
    "project": "k-means, on a projection of the rows",
    "sparsify": "k-means, on thinned rows",
    "balanced": "k-means with limits on the segments' sizes",
    "medians": "k-medians",
    "medoids": "k-medoids",
    "dbscan": "DBSCAN, which finds dense groups and leaves out the rows between them",
    "hdbscan": "HDBSCAN, which finds dense groups and leaves out the rows between them",
    "agglomerative": "Hierarchical clustering",
    "mixture": "A Gaussian mixture",
    "leiden": "Leiden, on a graph that links similar rows",
    "spectral": "Spectral clustering, on a graph that links similar rows",
}
_DISTANCES = {
    "euclidean": "Straight-line (Euclidean) distance",
    "manhattan": "The sum of their differences (Manhattan distance)",
    "chebyshev": "Their largest difference in any column (Chebyshev distance)",
    "correlation": "Their pattern across the columns, whatever its level or size (correlation)",
    "cosine": "Their direction, whatever their size (cosine distance)",
    "haversine": "Distance over the Earth's surface",
    "haversine-km": "Distance over the Earth's surface",
    "precomputed": "The distances in the table",
    "adjacency": "The links in the table",
}
_SCALES = {
    None: "None: a column with larger numbers counts for more",
    "standard": "Each column of numbers was divided by its standard deviation, so all count alike",
    "minmax": "Each column of numbers was put on a scale from 0 to 1",
    "robust": "Each column of numbers was divided by the range of its middle half",
}
_UNITS: dict[str | None, str] = {"minmax": "whole range", "robust": "interquartile range"}


def settings(findings: Findings) -> Iterator[tuple[str, str]]:
    yield from _rows(findings)
    model = findings.model
    if model.metric not in OF_PAIRS:
        yield from _columns(findings)
    if findings.places is None and model.metric not in OF_PAIRS:
        yield "Scaling", _SCALES[model.scale]
    if model.categories:
        unit = _UNITS.get(model.scale, "standard deviation")
        weight = f"{model.categorical_weight:g} {unit}{'s' * (model.categorical_weight != 1)}"
        yield "Categories", f"A different category counts as much as {weight} of a number"
    yield "Method", _METHOD_NAMES.get(model.method, model.method)
    if model.method != "mixture":
        yield "Rows compared by", _DISTANCES[model.metric]


def _rows(findings: Findings) -> Iterator[tuple[str, str]]:
    members, missing = findings.members, findings.model.missing
    totals = 0 if findings.table is None else findings.table.n_totals
    yield "Rows read", f"{len(members.labels) + totals:,}"
    if totals:
        yield "Left out as totals", counted(totals, "row")
    gaps = listed([f"{name} ({count:,})" for name, count in findings.gaps.items()], _MOST_LISTED)
    if dropped := len(members.dropped.positions):
        yield (
            "Left out",
            f"{counted(dropped, 'row')} with an empty cell" + (gaps and f", in {gaps}"),
        )
    elif gaps:
        yield "Empty cells", f"Filled in with their column's {missing}, in {gaps}"
    elif not totals:
        yield "Left out", "No row"
    if members.noise:
        yield "In no segment", f"{counted(members.noise, 'row')} with too few others nearby"
    if members.weights is not None:
        yield "Weights", "Rows count by their weights, except in the segments' sizes"


def _columns(findings: Findings) -> Iterator[tuple[str, str]]:
    fitted, categorical = findings.fitted_columns, list(findings.model.categories)
    groups = {
        "Numbers used": [name for name in fitted if name not in categorical],
        "Categories used": categorical,
        "Only described": findings.describe.names if findings.describe else [],
        "Not used": findings.unused_columns,
    }
    return ((title, listed(names, _MOST_LISTED)) for title, names in groups.items() if names)
