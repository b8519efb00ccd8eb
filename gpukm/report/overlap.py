"""How well the segments separate, by the silhouettes of the sample's rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpukm.backends.protocol import HostArray
from gpukm.data.inputs import on_host
from gpukm.models.profiling.membership import Sample
from gpukm.report.findings import Findings
from gpukm.scores import silhouette_samples

_FEWEST_ROWS = 10  # of a segment in the sample; fewer give no mean distance to it
_MEMORY_LIMIT = "48MB"  # the sample is at most 8 MB, whatever the fit's limit
# The bands are Kaufman and Rousseeuw's.
_VERDICTS = (
    (0.7, "Well apart", "The segments are clearly separate groups."),
    (0.5, "Distinct", "The segments are distinct groups, with few rows between them."),
    (
        0.25,
        "Touching",
        "The segments differ, but they touch: some rows could belong to either of two.",
    ),
    (
        -1,
        "Overlapping",
        "The segments run into each other. They divide the rows up, but are not separate groups.",
    ),
)
# A density method's segments cannot touch, however low they score.
_DENSE_VERDICTS = (
    *_VERDICTS[:2],
    (-1, "Close", "The segments are separate dense groups, but close together for their size."),
)


class Overlap(NamedTuple):
    silhouette: float
    word: str
    sentence: str
    well_placed: float  # the share of the rows that are nearer to their own segment than to another
    lines: list[tuple[int, float, float, str]]  # a segment's number, and the same three of it
    n_scored: int


def overlap_of(findings: Findings, clusters: list[int]) -> Overlap | str:
    """Or else a sentence that says why it cannot be told."""
    sizes = findings.members.sizes
    if not 1 < np.count_nonzero(sizes) < sizes.sum():
        return "That takes two segments or more, and one of them with several rows."
    if (sample := findings.sample) is None:
        if (scored := _of_distances(findings)) is None:
            return "That is not measured here, as the table holds only links between rows."
        return _from_widths(*scored, clusters, _VERDICTS)
    labels = sample.labels
    counts = np.bincount(labels[labels >= 0], minlength=len(sizes))
    too_few = sizes[counts < np.minimum(sizes, _FEWEST_ROWS) / 2].sum() > sizes.sum() / 10
    if too_few or not 1 < np.count_nonzero(counts) < counts.sum():
        return (
            "There are too many segments to tell from a sample of the rows. "
            "gpukm.silhouette_score measures it on all of them."
        )
    widths = silhouette_samples(
        sample.rows,
        labels,
        metric=findings.model.metric,
        ignore_noise=True,
        backend="numpy",
        memory_limit=_MEMORY_LIMIT,
        progress=False,
    )
    verdicts = _DENSE_VERDICTS if findings.model._has_noise else _VERDICTS
    return _from_widths(widths, sample, clusters, verdicts)


def _of_distances(findings: Findings) -> tuple[HostArray, Sample] | None:
    """For a fit's own precomputed distances, if they are those of all the pairs.

    A density fit's may be infinite, for no link.
    """
    model, labels, n = findings.model, findings.members.labels, len(findings.members.labels)
    with model._session(findings.X, **findings.running) as session:
        is_whole = session.source.shape == (n, n) and session.source.stored is None
    if model.metric != "precomputed" or not is_whole or findings.are_new or model._has_noise:
        return None
    running = {name: value for name, value in findings.running.items() if value is not None}
    widths = silhouette_samples(findings.X, labels, metric="precomputed", progress=False, **running)
    return on_host(widths, "silhouettes"), Sample(np.arange(n), labels, np.ones(n))


def _from_widths(
    widths: HostArray,
    sample: Sample,
    clusters: list[int],
    verdicts: Sequence[tuple[float, str, str]],
) -> Overlap:
    def verdict(silhouette: float) -> tuple[str, str]:
        return next((word, text) for least, word, text in verdicts if silhouette >= least)

    def means(own: HostArray) -> tuple[float, float]:
        weights = sample.weights[own]
        silhouette, well_placed = np.average([widths[own], widths[own] >= 0], 1, weights).tolist()
        return silhouette, well_placed

    lines = []
    for cluster in clusters:
        if np.count_nonzero(own := sample.labels == cluster) > 1:
            silhouette, well_placed = means(own)
            lines.append((cluster, silhouette, well_placed, verdict(silhouette)[0]))
    silhouette, well_placed = means(scored := sample.labels >= 0)
    return Overlap(silhouette, *verdict(silhouette), well_placed, lines, int(scored.sum()))
