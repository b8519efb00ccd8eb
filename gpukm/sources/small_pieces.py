"""Joining small pieces of rows, since a block costs about as much with few rows as with many."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse, vstack

from gpukm.backends.csr import canonical
from gpukm.sources.source import Source

SMALL_VALUES = 1 << 18  # a larger piece is not worth copying


def joined_pieces(source: Source, most_rows: int, dtype: np.dtype[Any]) -> Iterator[Any]:
    """`source.pieces`, with runs of small ones on the host joined, up to `most_rows` at a time."""
    n, d = source.shape
    most_values = most_rows * (d if source.stored is None else source.stored // max(n, 1) + 1)
    waiting: list[Any] = []
    rows = values = 0
    for piece in source.pieces(most_rows):
        count, on_host = piece.shape[0], isinstance(piece, np.ndarray) or issparse(piece)
        small = on_host and 2 * count <= most_rows and piece.size <= SMALL_VALUES
        fits = small and rows + count <= most_rows and values + piece.size <= most_values
        if waiting and not fits:
            yield _drained(waiting)
            rows = values = 0
        if small:  # it is copied, as its reader may use the memory again
            waiting.append(canonical(piece, dtype) if issparse(piece) else piece.astype(dtype))
            rows, values = rows + count, values + piece.size
        else:
            yield piece
    if waiting:
        yield _drained(waiting)


def _drained(pieces: list[Any]) -> Any:
    """The pieces as one. The list is emptied, which frees them before that one is used."""
    whole = vstack(pieces, format="csr") if issparse(pieces[0]) else np.concatenate(pieces)
    pieces.clear()
    return whole
