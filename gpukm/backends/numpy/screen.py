"""The BLAS or SciPy screen: scores that bracket the reference distance."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from gpukm.backends import error_bound
from gpukm.backends.error_bound import Frame
from gpukm.backends.numpy.device import Cpu, Selection, count_of, part_of, spans
from gpukm.backends.numpy.transfer import row_span, row_values
from gpukm.backends.protocol import HostArray, Rows, center_dtype

# Squared norms past these could overflow a score, so their rows and centres are not ranked.
_LARGEST_ROW = 2.0**80
_LARGEST_CENTER = 2.0**100
_UNDERFLOW = 2.0**-100
_SPARE_SCORE = 2.0**120
_FEW_COLUMNS = 192  # below this, transposing the scores costs more than it saves


class Ranking(NamedTuple):
    """Each row's best centre, with its score and error as a `Screen` means them."""

    slots: HostArray
    score: HostArray
    error: HostArray
    runner_up: HostArray  # no other centre that was screened scores less


class Targets(NamedTuple):
    """Centres as the screen multiplies them."""

    vectors: HostArray  # -2c, a row each
    columns: HostArray  # the same, a column each
    bias: HostArray  # |c|² less the centre's share of the error
    error: HostArray  # that share

    def part(self, span: slice) -> "Targets":
        return Targets(
            self.vectors[span],
            np.ascontiguousarray(self.columns[:, span]),
            self.bias[span],
            self.error[span],
        )


class Screen:
    """With s = `scores` and e the row's and centre's errors, in the frame's units:

    s - row error  <=  reference distance - |x|²  <=  s + row error + 2 * centre error
    """

    def __init__(self, cpu: Cpu, rows: Rows) -> None:
        self._cpu = cpu
        self._rows = rows
        self._sparse = issparse(rows)
        self.dtype = center_dtype(rows.dtype)
        self._frame = _frame(rows)
        self.scale = self._frame.scale if self._frame else 1.0
        n, d = rows.shape
        terms = int(np.diff(rows.indptr).max()) if self._sparse else d
        error = error_bound.rounding_error(terms + 16, self.dtype) + error_bound.float64_error(d)
        self.error = error * (1 + 2 * error)  # it multiplies norms that are rounded themselves
        # A product's rows are gathered into the cache, where BLAS then finds them.
        self.product_rows = cpu.span_rows(4 * row_values(rows) + 128 * self._sparse)
        self._norms = np.empty(n, self.dtype)
        cpu.map_spans(self._measure, n, self.product_rows)

    def _measure(self, span: slice) -> None:
        part = self.framed(span)
        norms = part.power(2).sum(axis=1) if self._sparse else np.einsum("ij,ij->i", part, part)
        self._norms[span] = np.where(norms < _LARGEST_ROW, norms, np.nan)

    def framed(self, chosen: Selection) -> Rows:
        """Valid until this thread's next call."""
        if self._sparse:
            rows = self._rows
            part = row_span(rows, chosen) if isinstance(chosen, slice) else rows[chosen]
            if self._frame is None:
                return part
            return csr_array((part.data * self.scale, part.indices, part.indptr), part.shape)
        part = self._cpu.gathered("rows", self._rows, chosen)
        if self._frame is None:
            return (
                part if part.dtype == self.dtype else self._cpu.converted("wide", part, self.dtype)
            )
        moved = self._cpu.scratch("wide", part.shape, self.dtype)
        np.subtract(part, self._frame.origin, out=moved)
        moved *= self.scale
        return moved

    def targets(self, centers: HostArray, k: int) -> Targets:
        """The centres after the first k only fill spare slots, and never win."""
        vectors = centers.astype(self.dtype)
        if self._frame:
            vectors -= self._frame.origin
            vectors *= self.scale
        norms = np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)
        ranked = norms < _LARGEST_CENTER
        vectors[~ranked] = 0
        vectors *= -2
        bias = np.where(ranked, norms * (1 - self.error), _LARGEST_CENTER / 4)
        error = np.where(ranked, norms * self.error, np.inf)
        vectors[k:], bias[k:] = 0, _SPARE_SCORE
        return Targets(vectors, vectors.T.copy(), bias.astype(self.dtype), error.astype(self.dtype))

    def scores(self, chosen: Selection, targets: Targets) -> HostArray:
        """[centre, row]: NumPy reduces fastest in that layout, as BLAS multiplies in the other.
        Valid until this thread's next call."""
        count = count_of(chosen)
        scores = self._cpu.scratch("scores", (len(targets.bias), count), self.dtype)
        for span in spans(count, self.product_rows):
            part = self.framed(part_of(chosen, span))
            if self._sparse:
                scores[:, span] = (part @ targets.columns).T
            elif part.shape[1] < min(_FEW_COLUMNS, 3 * len(scores)):
                np.matmul(targets.vectors, part.T, out=scores[:, span])
            else:
                products = self._cpu.scratch("wide products", (len(part), len(scores)), self.dtype)
                scores[:, span] = np.matmul(part, targets.columns, out=products).T
        scores += targets.bias[:, None]
        return scores

    def pair_scores(self, chosen: Selection, slots: HostArray, targets: Targets) -> HostArray:
        """Each row's score for one centre."""
        scores = targets.bias[slots]
        for span in spans(len(slots), max(1, self.product_rows // 2)):
            part = self.framed(part_of(chosen, span))
            if self._sparse:
                owners = np.repeat(np.arange(part.shape[0]), np.diff(part.indptr))
                terms = part.data * targets.vectors[slots[span][owners], part.indices]
                scores[span] += np.bincount(owners, terms, part.shape[0])
            else:
                vectors = self._cpu.gathered("vectors", targets.vectors, slots[span])
                scores[span] += np.vecdot(part, vectors)
        return scores

    def _norms_of(self, chosen: Selection) -> HostArray:
        return self._norms[chosen] if isinstance(chosen, slice) else self._norms.take(chosen)

    def _row_error(self, norms: HostArray) -> HostArray:
        return norms * self.error + _UNDERFLOW

    def most_norms(self, chosen: Selection) -> HostArray:
        """Upper bounds on the rows' squared lengths. NaN for a row too large to rank."""
        norms = self._norms_of(chosen)
        return np.asarray(norms + self._row_error(norms))

    def doubt(self, chosen: Selection, scores: HostArray, error: HostArray) -> HostArray:
        """Centres that score above this are certainly farther. NaN where none is certain to be."""
        return np.asarray(scores + 2 * (self._row_error(self._norms_of(chosen)) + error))

    def at_least(self, chosen: Selection, scores: HostArray) -> HostArray:
        """Lower bounds on squared distances. The norm's own rounding is a second row error."""
        norms = self._norms_of(chosen)
        bounds = scores + (norms - 2 * self._row_error(norms))
        return np.asarray(np.fmax(bounds, 0, out=bounds))

    def at_most(self, chosen: Selection, scores: HostArray, error: HostArray) -> HostArray:
        """Upper bounds on squared distances, with room for the reference's later errors."""
        norms = self._norms_of(chosen)
        return np.asarray(scores + norms + (10 * self._row_error(norms) + 2 * error))


def _frame(rows: Rows) -> Frame | None:
    """None where the rows can be multiplied as they are, which saves a copy in every iteration."""
    dtype = center_dtype(rows.dtype)
    if issparse(rows):
        sample = error_bound.typical(rows.data[: error_bound.FRAME_ROWS**2, None])
        origin = np.zeros(rows.shape[1])
    else:
        sample = error_bound.typical(rows[error_bound.frame_rows(len(rows))])
        origin = sample.mean(axis=0)
    largest = float(np.abs(sample).max(initial=0))
    off_centre = origin.any() and origin @ origin > 8 * sample.var(axis=0).sum()
    if not off_centre and (largest == 0 or 2.0**-20 < largest < 2.0**20):
        return None
    return Frame(origin.astype(dtype), error_bound.unit_scale(largest, dtype))
