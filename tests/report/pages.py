"""Tables to report on, and a report as its parts."""

from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd

HOSTILE = [
    "<script>document.title='run'</script>",
    "\"><img src=x onerror=document.title='run'>",
    "</text></svg><b id=injected>{{ 7*7 }}&amp;",
    "=1+1",
    "W" * 300,
]


def customers(n=120):
    """Two clear groups: the first third is young, and the rest old."""
    rows, is_young = np.arange(n), np.arange(n) < n // 3
    return pd.DataFrame(
        {
            "name": [f"Customer {row}" for row in rows],
            "age": np.where(is_young, 20, 60) + rows % 5,
            "spend": np.where(is_young, 100.0, 1300) + rows % 4,
            "plan": np.where(is_young | (rows % 4 == 0), "Basic", "Gold"),
            "region": np.where(is_young, np.where(rows % 4, "North", " NORTH"), "South"),
            "visits": np.where(is_young, 8, 2),
        }
    )


def hostile_table():
    """Each text is a column's name and a cell: fitted, described and unused."""
    rows = np.arange(100)
    words, numbers = np.array(HOSTILE)[rows % 5], (rows % 5 + rows / 300) * 1e9
    columns = [words, numbers, words, -numbers / 1e18, words]
    return pd.DataFrame(dict(zip(HOSTILE, columns, strict=True)))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self._parts = set(), set(), []
        self.feed(Path(path).read_text("utf-8").split("</style>")[1])
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self._parts.append(" " * (tag in ("td", "th", "dd", "h3", "text")))

    def handle_data(self, data):
        self._parts.append(data)
