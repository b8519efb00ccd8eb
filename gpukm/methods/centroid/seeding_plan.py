"""The sizes that k-means++ works with. They follow from the shape alone, never from the budget."""

import math
from typing import NamedTuple

from gpukm.data.budget import DataShape
from gpukm.data.sample import sample_rows

_EXACT_ROWS, _EXACT_SEEDS, _EXACT_CANDIDATES = 8192, 64, 12  # the most, where gains are exact
_MOST_CANDIDATES = 32  # or half as many, where that saves a pass
_PROPOSALS_PER_CANDIDATE = 8  # that a pass would like to have; half of that will usually do
_LEAST_LIVE_ROWS = 3  # of the gain rows, for each seed: with fewer accepted, another pass is due
_LOOKS = 10, 64  # the least and the most proposals for each candidate, in a step
_FEW_COLUMNS = 3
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
    """Whether exact gains on all the rows take less time than a sample's upkeep would."""
    most = _EXACT_ROWS if k <= _EXACT_SEEDS else _LEAST_GAIN_ROWS
    return n <= min(most, sample_rows(n, d, k))


def exact_candidates(n: int, k: int) -> int:
    """In a step on `few_rows`. In the smallest fits, more than usual would be much of the time."""
    return _candidates(k, _EXACT_CANDIDATES * (n > _LEAST_GAIN_ROWS))


def _candidates(k: int, most: int) -> int:
    """More than usual lead to a lower final cost, and make up for gains that are estimated."""
    return max(usual_candidates(k), min(3 * (k - 4), most))


class SeedingPlan(NamedTuple):
    candidates: int  # in a step
    window: int  # the most proposals that a step looks at to find them
    most_gain_rows: int  # of the sample on which they are compared
    most_proposals: int  # in a pass
    gain_share: float = 1.0  # of the usual number of those rows

    @classmethod
    def of(cls, n: int, d: int, k: int) -> "SeedingPlan":
        even = sample_rows(n, d, k)
        proposals = max(even, _PROPOSALS_PER_SEED * k)
        roomy = 2 * proposals >= _PROPOSALS_PER_CANDIDATE * _MOST_CANDIDATES * k
        candidates = _candidates(k, _MOST_CANDIDATES if roomy else _MOST_CANDIDATES // 2)
        gain_rows = min(max(_LEAST_GAIN_ROWS, _GAIN_ROWS_PER_SEED * k), even)
        # Where the work is heavy, a step has half as many pairs as a centre has in an iteration.
        pairs = max(n // 2, _CHEAP_WORK / (k * min(d, _WIDEST)))
        if (excess := candidates * gain_rows / pairs) > 1:
            candidates = max(2, int(candidates / math.sqrt(math.sqrt(excess))))
            gain_rows = max(int(pairs / candidates), min(gain_rows, _LEAST_GAIN_ROWS))
        if n <= 2 * _PROPOSALS_PER_SEED * k:  # most rows are held anyway, and each may be repeated
            proposals = max(proposals, _PROPOSALS_PER_CANDIDATE // 2 * candidates * k)
        # Acceptance falls far where groups are well apart, and then a few rows tell the best
        # candidate. With very few columns it falls far on any data, and the choices are close.
        patient = gain_rows // (_LEAST_LIVE_ROWS * k) if d > _FEW_COLUMNS else 0
        looks = min(max(patient, _LOOKS[0]), _LOOKS[1])
        return cls(candidates, looks * candidates, gain_rows, proposals)

    def sample_size(self, missing: int) -> int:
        """Of a pass's sample, if so many seeds are still needed."""
        proposals = _PROPOSALS_PER_CANDIDATE * self.candidates * missing + self.window
        return max(min(proposals, self.most_proposals), self.most_gain_rows)

    def stage(self, done: int, k: int) -> tuple[int, int]:
        """The seeds that the next stage ends with, and how many rows it estimates gains on.

        Few seeds have large cells, which few rows measure well, so the two double together.
        """
        end = max(2 * done, _LEAST_GAIN_ROWS // _GAIN_ROWS_PER_SEED)
        if (rows := _GAIN_ROWS_PER_SEED * end) >= self.most_gain_rows:
            end, rows = k, self.most_gain_rows
        return min(end, k), math.ceil(self.gain_share * rows)

    @property
    def most_pairs(self) -> int:
        """That a batch of several steps may list."""
        return max(
            min(2 * self.candidates, _MOST_CANDIDATES) * _LEAST_GAIN_ROWS, 4 * self.most_gain_rows
        )

    def memory(self, shape: DataShape, k: int) -> int:
        """For a pass's sample: twice as it is joined, and then with the gain rows and the lists."""
        size, row_bytes = self.sample_size(k), shape.row_bytes
        rows, gain_rows = min(size, shape.n), min(self.most_gain_rows, shape.n)
        steps = (gain_rows + self.window) * row_bytes + _PAIR_BYTES * self.most_pairs
        return size * _ROW_BYTES + rows * row_bytes + max(rows * row_bytes, steps)
