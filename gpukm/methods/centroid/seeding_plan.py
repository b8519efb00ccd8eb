"""The sizes that k-means++ works with. They follow from the shape alone, never from the budget."""

import math
from typing import NamedTuple

from gpukm.data.budget import DataShape
from gpukm.data.sample import sample_rows

WINDOW = 10  # a step looks at so many proposals for each candidate that it needs
_MOST_CANDIDATES = 16
_SPARE = 4  # a pass proposes so many rows for each candidate that is still needed
_PROPOSALS_PER_SEED = 12  # the most that a pass holds, unless an even sample would be larger
_GAIN_ROWS_PER_SEED = 32
_LEAST_GAIN_ROWS = 2048
_CHEAP_WORK = 2e11  # products of a candidate's value and a row's, in all; more must be earned
_WIDEST = 1024  # columns that count as work: wider rows are mostly sparse
_PAIR_BYTES = 48  # as they are listed, joined and sorted
_ROW_BYTES = 128  # of a drawn row's position, cost, weight and times


def usual_candidates(k: int) -> int:
    """In a step of greedy k-means++, as scikit-learn has it."""
    return 2 + int(math.log(k))


def few_rows(n: int, d: int, k: int) -> bool:
    """Whether a sample would be all the rows, so that every gain may as well be exact."""
    return n <= min(_LEAST_GAIN_ROWS, sample_rows(n, d, k))


class SeedingPlan(NamedTuple):
    candidates: int  # in a step
    most_gain_rows: int  # of the sample on which they are compared
    most_proposals: int  # in a pass

    @classmethod
    def of(cls, n: int, d: int, k: int) -> "SeedingPlan":
        # More candidates than usual make up for gains that are only estimated.
        candidates = max(usual_candidates(k), min(k - 2, _MOST_CANDIDATES))
        even = sample_rows(n, d, k)
        gain_rows = min(max(_LEAST_GAIN_ROWS, _GAIN_ROWS_PER_SEED * k), even)
        # Where the work is heavy, a step has half as many pairs as a centre has in an iteration.
        pairs = max(n // 2, _CHEAP_WORK / (k * min(d, _WIDEST)))
        if (excess := candidates * gain_rows / pairs) > 1:
            candidates = max(2, int(candidates / math.sqrt(math.sqrt(excess))))
            gain_rows = max(int(pairs / candidates), min(gain_rows, _LEAST_GAIN_ROWS))
        return cls(candidates, gain_rows, max(even, _PROPOSALS_PER_SEED * k))

    def sample_size(self, missing: int) -> int:
        """Of a pass's sample, if so many seeds are still needed."""
        proposals = self.candidates * (_SPARE * missing + 2 * WINDOW)
        return max(min(proposals, self.most_proposals), self.most_gain_rows)

    def stage(self, done: int, k: int) -> tuple[int, int]:
        """The seeds that the next stage ends with, and how many rows it estimates gains on.

        Few seeds have large cells, which few rows measure well, so the two double together.
        """
        end = max(2 * done, _LEAST_GAIN_ROWS // _GAIN_ROWS_PER_SEED)
        if (rows := _GAIN_ROWS_PER_SEED * end) >= self.most_gain_rows:
            return k, self.most_gain_rows
        return min(end, k), rows

    @property
    def most_pairs(self) -> int:
        """That a batch of several steps may list."""
        return max(2 * self.candidates * _LEAST_GAIN_ROWS, 4 * self.most_gain_rows)

    def memory(self, shape: DataShape, k: int) -> int:
        """For a pass's sample: twice as it is joined, and then with the gain rows and the lists."""
        size, row_bytes = self.sample_size(k), shape.row_bytes
        rows, gain_rows = min(size, shape.n), min(self.most_gain_rows, shape.n)
        steps = gain_rows * row_bytes + _PAIR_BYTES * self.most_pairs
        return size * _ROW_BYTES + rows * row_bytes + max(rows * row_bytes, steps)
