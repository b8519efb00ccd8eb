"""Places as the methods with centres read them: as unit vectors, in float64 whatever X's type."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpukm.backends.protocol import HostArray
from gpukm.data import sphere
from gpukm.sources.source import Source


class UnitVectorSource(Source):
    """n x 3, from a source of latitudes and longitudes, whose `columns` it keeps for the model.

    It gives no single `row`: whoever fetched one for a spherical fit would normalise it, and that
    can change its last bits.
    """

    def __init__(self, places: Source, metric: str) -> None:
        sphere.check_columns(places.shape[1], metric)
        self._places, self._metric = places, metric
        self.name, self.columns, self.shape = places.name, places.columns, (places.shape[0], 3)
        self.least_dtype, self.has_cheap_rows = np.dtype(np.float64), False
        self.opening_passes, self.copied_bytes = places.opening_passes, places.copied_bytes

    def pieces(self, most_rows: int) -> Iterator[HostArray]:
        start = 0
        for piece in self._places.pieces(most_rows):
            yield self._vectors(on_host_and_dense(piece), start)
            start += piece.shape[0]

    def locate(self, row: int) -> str:
        return self._places.locate(row)

    def check_unchanged(self, loaded: bool = False) -> None:
        self._places.check_unchanged(loaded)

    def _vectors(self, places: HostArray, start: int) -> HostArray:
        if (gaps := np.isnan(places)).any():
            row, column = np.argwhere(gaps)[0].tolist()
            raise ValueError(
                f"{self._places.locate_value(start + row, 'NaN', column)}, which is a missing "
                "value. To leave out such rows, fit with --missing drop (in Python, "
                "missing='drop' in gpukm.fit)"
            )
        return sphere.unit_vectors(places, self._metric, lambda row: self.locate(start + row))


def on_host_and_dense(piece: Any) -> HostArray:
    """Of a piece that a source gave."""
    rows = piece.get() if hasattr(piece, "get") else piece  # from a GPU
    return rows.toarray() if issparse(rows) else rows
