"""What `choose_k` returns, and how it is shown."""

from dataclasses import dataclass, field
from typing import Any

from gpukm.backends.protocol import HostArray

_FORMATS = {"inertia": ".6g", "silhouette": ".4f", "calinski_harabasz": ".6g"}
_FORMATS |= dict.fromkeys(("bic", "aic"), ".8g")


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice:
    """What `choose_k` found. The mappings go from k, in ascending order.

    Attributes:
        best_k: The k that the criterion prefers.
        elbow: The k at which the inertia curve bends most, or None if it has no clear bend.
        inertia: Each fit's cost. For a method without centres, the squared distances to the
            clusters' means; for a mixture, by shares.
        silhouette: The sample's mean, against the whole clusters: -1 to 1, or NaN for one cluster.
        calinski_harabasz: The spread between clusters over that within; NaN for one cluster.
        bic: The Bayesian information criterion of each mixture, or else None; less is better.
        aic: The same for Akaike's.
        fits: Each model, as `fit` returns it.
        sample_indices: The rows of the silhouette's sample.
    """

    __module__ = "gpukm"  # pickles name the public path

    best_k: int
    elbow: int | None
    inertia: dict[int, float]
    silhouette: dict[int, float]
    calinski_harabasz: dict[int, float]
    bic: dict[int, float] | None = None
    aic: dict[int, float] | None = None
    fits: dict[int, Any] = field(repr=False)
    sample_indices: HostArray = field(repr=False)

    def __repr__(self) -> str:
        table = [self._headings(), *self._lines()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = (
            "  ".join([*map(str.rjust, line[:-1], widths), line[-1]]).rstrip() for line in table
        )
        return "\n".join([self._title(), *lines])

    def _repr_html_(self) -> str:
        """For a notebook."""
        head = "".join(f"<th>{heading}</th>" for heading in self._headings())
        body = ""
        for k, line in zip(self.inertia, self._lines(), strict=True):
            style = ' style="font-weight: bold"' if k == self.best_k else ""
            body += f"<tr{style}>" + "".join(f"<td>{cell}</td>" for cell in line) + "</tr>"
        return (
            f"<table><caption>{self._title()}</caption>"
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        )

    def _title(self) -> str:
        return f"Choice(best_k={self.best_k}, elbow={self.elbow})"

    def _scores(self) -> dict[str, dict[int, float]]:
        """Those that the fits have, by name."""
        return {name: getattr(self, name) for name in _FORMATS if getattr(self, name)}

    def _headings(self) -> tuple[str, ...]:
        return "k", *self._scores(), ""

    def _lines(self) -> list[tuple[str, ...]]:
        """The table's cells for each k."""
        marks = {"best": self.best_k, "elbow": self.elbow}
        return [
            (
                str(k),
                *(format(curve[k], _FORMATS[name]) for name, curve in self._scores().items()),
                ", ".join(mark for mark, marked in marks.items() if marked == k),
            )
            for k in self.inertia
        ]
