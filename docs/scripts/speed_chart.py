"""`python -m docs.scripts.speed_chart` draws the README's chart from docs/performance.md."""

import re
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1]
PATH = DOCS / "speed.png"
FASTER, SLOWER, MUTED = "#2166ac", "#c9532a", "#555555"


class Bar(NamedTuple):
    """Its speed is that of the first row, under the `heading`, that starts with the `row`."""

    work: str
    peer: str
    heading: str
    row: str


BEST = "best exact peer"
DENSITY, MIXTURES = "DBSCAN and HDBSCAN", "Gaussian mixtures"
BARS = [
    Bar("k-means: MNIST, k = 1,000", BEST, "Exact k-means", "MNIST, k = 1,000,"),
    Bar("k-means: word embeddings, k = 1,024", BEST, "Exact k-means", "TOKENS"),
    Bar("DBSCAN: 145,000 places", "dbscan", DENSITY, "PLACES, `eps"),
    Bar("HDBSCAN: 145,000 places", "hdbscan", DENSITY, "PLACES |"),
    Bar("HDBSCAN: 10,000 of MNIST", "scikit-learn", DENSITY, "10,000 of MNIST"),
    Bar("Ward's linkage: 5,000 of MNIST", "fastcluster", "Hierarchies", "Ward, 5,000 of MNIST"),
    Bar("Leiden: MNIST's graph", "igraph", "Leiden and spectral clustering", "MNIST |"),
    Bar("Spectral: 20,000 of MNIST", "scikit-learn", "Leiden and spectral clustering", "20,000"),
    Bar("Full mixture: 16 columns", "scikit-learn", MIXTURES, "LETTER, full"),
    Bar("Diagonal mixture: noise", "scikit-learn", MIXTURES, "Noise, 20,000 × 128"),
]


def speeds() -> list[float]:
    """For each bar, the first cell of its row that is a ratio, such as 4.6× or **4.6×**."""
    page = (DOCS / "performance.md").read_text("utf-8")
    sections = dict(section.split("\n", 1) for section in page.split("\n## "))
    found = []
    for bar in BARS:
        row = rf"^(?=\| {re.escape(bar.row)}).*?\| \**([\d.]+)×\** \|"
        if not (match := re.search(row, sections[bar.heading], re.M)):
            raise LookupError(f"docs/performance.md has no speed for {bar}")
        found.append(float(match[1]))
    return found


def draw(values: list[float]) -> Figure:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    colours = [FASTER if value >= 1 else SLOWER for value in values]
    # On a logarithmic axis, bars grow from the peer's speed.
    axes.barh([bar.work for bar in BARS], [value - 1 for value in values], 0.62, 1, color=colours)
    for place, (bar, value) in enumerate(zip(BARS, values, strict=True)):
        text = f"{value:.0f}×" if value >= 10 else f"{value:.1f}×"
        at = max(value, 1), place
        axes.annotate(f"{text} {bar.peer}", at, (5, 0), textcoords="offset points", va="center")
    axes.axvline(1, color=MUTED, linewidth=1)
    axes.set(xscale="log", xlim=(min(1, *values) / 1.2, max(values) * 4), ylim=(len(BARS), -1))
    axes.set_xticks([1, 3, 10, 30], ["1×", "3×", "10×", "30×"], color=MUTED)
    axes.tick_params(which="both", length=0)
    axes.spines[:].set_visible(False)
    figure.suptitle("gpukm's speed over its peer's, on two cores of an AMD EPYC", weight="bold")
    return figure


if __name__ == "__main__":
    measured = speeds()
    # A test reads the description, to see that the chart is current.
    draw(measured).savefig(PATH, dpi=110, metadata={"Description": str(measured)})
