"""The sample sizes of k-means++. They depend on n, d and k alone, never on the memory budget.

A candidate's *gain* is how much it would lower the total cost. On large data it is estimated on a
sample, the *gain rows*.
"""

import math
from typing import NamedTuple

from gpukm.data.budget import DataShape
from gpukm.data.sample import sample_rows

_EXACT_ROWS, _EXACT_SEEDS, _EXACT_CANDIDATES = 8192, 64, 12  # the limits for exact gains
_MOST_CANDIDATES = 32  # or half as many, where that saves a pass or there are many seeds
_MANY_SEEDS = 200  # from here on, a better choice of each changes the final cost too little
_PROPOSALS_PER_CANDIDATE = 8  # what a pass aims to draw; half of that is usually enough
_LEAST_LIVE_ROWS = 3  # a new pass is due once acceptance rate x gain rows is below this per seed
_LOOKS = 10, 64  # the fewest and the most proposals that a step examines per candidate
_FEW_COLUMNS = 3
_PROPOSALS_PER_SEED = 12  # the most that a pass holds, unless a uniform sample would be larger
_GAIN_ROWS_PER_SEED = 32
_LEAST_GAIN_ROWS = 2048
_CHEAP_WORK = 2e11  # multiplications in all of seeding; above this, its work is limited by n
_WIDEST = 1024  # the cap on d in that estimate, as wider rows are mostly sparse
_MOST_UNCODED_COLUMNS = 12  # wider gain rows may get an 8-bit copy
PAIR_BYTES = 48  # per (row, proposal) pair, as they are listed, joined and sorted
_ROW_BYTES = 128  # per drawn row: its position, cost, weight and event times


def usual_candidates(k: int) -> int:
    """The number of candidates in a step of scikit-learn's greedy k-means++."""
    return 2 + int(math.log(k))


def few_rows(n: int, d: int, k: int) -> bool:
    """Whether X is so small that exact gains are faster than sampling."""
    most = _EXACT_ROWS if k <= _EXACT_SEEDS else _LEAST_GAIN_ROWS
    return n <= min(most, sample_rows(n, d, k))


def exact_candidates(n: int, k: int) -> int:
    """The candidates per step if `few_rows`. Tiny fits get no extra ones, which would dominate."""
    return _candidates(k, _EXACT_CANDIDATES * (n > _LEAST_GAIN_ROWS))


def _candidates(k: int, most: int) -> int:
    """More candidates than usual lower the final cost, and make up for estimated gains."""
    return max(usual_candidates(k), min(3 * (k - 4), most))


class SeedingPlan(NamedTuple):
    candidates: int  # per step
    window: int  # the most proposals that a step examines to find them
    most_gain_rows: int  # the most rows on which their gains are estimated
    most_proposals: int  # per pass
    gain_share: float = 1.0  # scales the number of gain rows

    @classmethod
    def of(cls, n: int, d: int, k: int) -> "SeedingPlan":
        even = sample_rows(n, d, k)
        proposals = max(even, _PROPOSALS_PER_SEED * k)
        roomy = k < _MANY_SEEDS and 2 * proposals >= _PROPOSALS_PER_CANDIDATE * _MOST_CANDIDATES * k
        candidates = _candidates(k, _MOST_CANDIDATES if roomy else _MOST_CANDIDATES // 2)
        gain_rows = min(max(_LEAST_GAIN_ROWS, _GAIN_ROWS_PER_SEED * k), even)
        # In large fits a step gets n / 2 distances, so seeding costs half an iteration of k-means.
        pairs = max(n // 2, _CHEAP_WORK / (k * min(d, _WIDEST)))
        if (excess := candidates * gain_rows / pairs) > 1:
            candidates = max(2, int(candidates / math.sqrt(math.sqrt(excess))))
            gain_rows = max(int(pairs / candidates), min(gain_rows, _LEAST_GAIN_ROWS))
        if n <= 2 * _PROPOSALS_PER_SEED * k:  # most rows are held anyway, and each may be repeated
            proposals = max(proposals, _PROPOSALS_PER_CANDIDATE // 2 * candidates * k)
        # How many proposals to examine before a new pass. Well-separated clusters make the
        # acceptance rate low, but then a few rows suffice to pick the best candidate, so keep
        # looking. With very few columns the rate is low on any data and the candidates are close,
        # so do not.
        patient = gain_rows // (_LEAST_LIVE_ROWS * k) if d > _FEW_COLUMNS else 0
        looks = min(max(patient, _LOOKS[0]), _LOOKS[1])
        return cls(candidates, looks * candidates, gain_rows, proposals)

    def sample_size(self, missing: int) -> int:
        """The size of a pass's sample, if `missing` seeds are still needed."""
        proposals = _PROPOSALS_PER_CANDIDATE * self.candidates * missing + self.window
        return max(min(proposals, self.most_proposals), self.most_gain_rows)

    def stage(self, done: int, k: int) -> tuple[int, int]:
        """The number of seeds at the end of the next stage, and the stage's number of gain rows.

        While there are few seeds, their cells are large and a small sample measures them well. So
        the two numbers double together.
        """
        end = max(2 * done, _LEAST_GAIN_ROWS // _GAIN_ROWS_PER_SEED)
        if (rows := _GAIN_ROWS_PER_SEED * end) >= self.most_gain_rows:
            end, rows = k, self.most_gain_rows
        return min(end, k), math.ceil(self.gain_share * rows)

    @property
    def spare_values(self) -> int:
        """How many values a batch of proposals may hold, even if k centres have fewer.

        With fewer gain rows, a batch's fixed costs dominate, and the rows left out make room.
        """
        return 1 << 15 if self.gain_share == 1 else 1 << 17

    @property
    def most_pairs(self) -> int:
        """The most (row, proposal) pairs that a batch of several steps may list."""
        return max(
            min(2 * self.candidates, _MOST_CANDIDATES) * _LEAST_GAIN_ROWS, 4 * self.most_gain_rows
        )

    def memory(self, shape: DataShape, k: int) -> int:
        """The memory for a pass's sample: two copies as it is joined, then gain rows and pairs."""
        size, row_bytes = self.sample_size(k), shape.row_bytes
        rows, gain_rows = min(size, shape.n), min(self.most_gain_rows, shape.n)
        coded = min(row_bytes, shape.d + 128) * (shape.d > _MOST_UNCODED_COLUMNS)
        steps = (gain_rows + self.window) * row_bytes + gain_rows * coded
        steps += PAIR_BYTES * self.most_pairs
        return size * _ROW_BYTES + rows * row_bytes + max(rows * row_bytes, steps)
