"""The report as one HTML file, without scripts or anything to fetch."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

import gpukm
from gpukm.backends.numpy import NumpyBackend
from gpukm.io.archive import replacing
from gpukm.models.profiling.printing import LONGEST_NAME, listed, percent, printable, shortened
from gpukm.neighbors.space import compared_rows
from gpukm.report import words
from gpukm.report.charts import charts
from gpukm.report.findings import Findings
from gpukm.report.maps import map_of
from gpukm.report.overlap import overlap_of
from gpukm.report.rows import typical_rows
from gpukm.report.scatter import WIDTH, in_a_plane
from gpukm.report.settings import settings

_SHOWN_SEGMENTS = 30
_N_COLOURS = 12  # in the style sheet
_CANDIDATES = 12  # columns, of which the opening lines name three
_TELLING = 0.14  # the least separation of those


class Origin(NamedTuple):
    """What only the caller knows."""

    subject: str | None  # such as the file's name
    command: str | None  # that repeats the fit
    notes: Sequence[str]  # on what looks wrong
    warnings: Sequence[str] = ()  # such as those on the lines that reading skipped
    title: str | None = None


class _Segment(NamedTuple):
    number: int
    size: int
    share: float
    headline: str
    remarks: list[words.Remark]


def write(path: Path, findings: Findings, origin: Origin) -> None:
    text = _template().render(_contents(findings), origin=origin)
    with replacing(path) as file:
        file.write(text.encode(errors="replace"))  # a file's name need not be Unicode


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "counted": words.counted,
        "printable": printable,
        "thousands": "{:,}".format,
    }
    return environment.get_template("report.html")


def _contents(findings: Findings) -> dict[str, Any]:
    members, shown = findings.members, findings.largest(_SHOWN_SEGMENTS)
    segments = []
    for cluster in shown:
        found = words.remarks(findings, cluster)
        headline = words.headline(found) if findings.summaries or found else ""
        size, share = int(members.sizes[cluster]), float(members.shares[cluster])
        segments.append(_Segment(cluster, size, share, headline, found))
    return {
        "version": gpukm.__version__,
        "are_new": findings.are_new,
        "members": members,
        "k": int(np.count_nonzero(members.sizes)),
        "n_columns": len(findings.fitted_columns),
        "telling": listed(_telling_columns(findings), 3),
        "segments": segments,
        "fitted_charts": charts(findings.fitted, shown, every=False),
        "described_charts": charts(findings.described, shown, every=True),
        "is_sampled": any(
            len(s.sample.labels) < members.dropped.n_kept for s in findings.summaries
        ),
        "overlap": overlap_of(findings, shown),
        "any_shape": findings.model._own_centers is None,
        "settings": list(settings(findings)),
        "width": WIDTH,
        "axes": _axes(findings),
        **_of_sample(findings, shown),
    }


def _telling_columns(findings: Findings) -> list[str]:
    if findings.fitted is None:
        return []
    profile = findings.fitted.profile
    best = {name: profile.separations[name] for name in profile._best_columns(_CANDIDATES)}
    return [name for name in words.without_echoes(findings.fitted, best) if best[name] >= _TELLING][
        :3
    ]


def _axes(findings: Findings) -> tuple[str, ...]:
    """The names of the picture's two, if they are columns of the table."""
    if len(findings.features) != 2 or findings.model.metric == "cosine":
        return ()
    return tuple(f"“{shortened(name, LONGEST_NAME)}”" for name in findings.features)


def _of_sample(findings: Findings, shown: list[int]) -> dict[str, Any]:
    sample, sizes = findings.sample, findings.members.sizes
    found: dict[str, Any] = dict.fromkeys(["map", "plane", "typical"])
    picture = None
    if sample is not None:
        compared = compared_rows(NumpyBackend(), sample.rows, findings.model.metric)
        found["typical"] = typical_rows(findings, compared, shown)
        if (centers := findings.places) is None:
            found["plane"] = picture = in_a_plane(compared, sample, sizes, _N_COLOURS)
        else:
            places = findings.in_degrees(sample.rows)
            found["map"] = map_of(places, centers, sample, sizes, _N_COLOURS)
            picture = found["map"].picture
    return found | {"colours": picture.colours if picture else np.arange(len(sizes)) % _N_COLOURS}
