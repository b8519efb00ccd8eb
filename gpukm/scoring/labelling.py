"""The labels that are scored: given ones, or a rule that finds them where the rows are."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from gpukm.backends.protocol import Array, Backend, Block, HostArray, Measure, Rows
from gpukm.data.local import LocalData, split_block

# Labels some rows, which have these positions in the data. It may be sent to workers.
LabelRows = Callable[[Backend, Rows, HostArray], Array]

_PIECE_BYTES = 1 << 25


def given_labels(labels: HostArray, backend: Backend, rows: Rows, positions: HostArray) -> Array:
    return labels[positions]


def nearest_centers(
    centers: HostArray, measure: Measure, backend: Backend, rows: Rows, positions: HostArray
) -> Array:
    return backend.nearest(rows, backend.to_device(centers), measure)


@dataclass(frozen=True)
class Clusterings:
    """Several fits, by k. Their clusters are numbered consecutively, one fit after another."""

    labellers: Mapping[int, LabelRows]

    @property
    def starts(self) -> HostArray:
        """Each fit's first cluster, and then the number of all clusters."""
        return np.cumsum([0, *self.labellers])

    def clusters(self, backend: Backend, rows: Rows, positions: HostArray) -> HostArray:
        """Each row's cluster in each fit: [row, fit]."""
        labels = [
            backend.to_host(each(backend, rows, positions)) for each in self.labellers.values()
        ]
        return np.asarray(np.column_stack(labels) + self.starts[:-1])


def pieces(local: LocalData, fits: int = 1) -> Iterator[Block]:
    """One pass, in blocks so small that each can be copied, and labelled by so many fits."""
    for block in local.blocks():
        yield from pieces_of(local.backend, block, fits)


def pieces_of(backend: Backend, block: Block, fits: int = 1) -> Iterator[Block]:
    row_bytes = 64 * fits + 12 * (block.rows.size // len(block) + 1)
    return split_block(block, max(min(backend.budget // 16, _PIECE_BYTES) // row_bytes, 32))


def positions_of(block: Block) -> HostArray:
    return np.arange(block.start, block.span.stop)
