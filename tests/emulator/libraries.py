"""cuBLAS and CuPy's sparse matrix, with the demands that CuPy's wrappers make."""

from functools import cached_property

import numpy as np
import scipy.sparse

from tests.emulator.arrays import contents
from tests.emulator.machine import machine


def _flushed(values):
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, 0, values)


def gemm(transa, transb, a, b, out=None):
    assert a.dtype == b.dtype == out.dtype
    assert a.dtype in (np.float32, np.float64)
    assert all(array.flags.forc for array in (a, b, out)), "CuPy would copy it"
    left, right = ({"N": x, "T": x.T}[how] for x, how in ((a, transa), (b, transb)))
    assert out.shape == (left.shape[0], right.shape[1])
    machine.launches["gemm"] += 1
    with np.errstate(all="ignore"):
        contents(out)[...] = _flushed(_flushed(contents(left)) @ _flushed(contents(right)))
    return out


class csr_matrix:
    __module__ = "cupyx.scipy.sparse._csr"
    format = "csr"

    def __init__(self, arg1, shape=None):
        (self.data, self.indices, self.indptr), self.shape = arg1, shape
        assert self.indices.dtype == self.indptr.dtype == np.int32
        assert len(self.indptr) == shape[0] + 1

    def _arrays(self):
        return self.data, self.indices, self.indptr

    @cached_property
    def has_canonical_format(self):
        matrix = scipy.sparse.csr_array(tuple(map(contents, self._arrays())), self.shape)
        assert (np.diff(matrix.indptr) >= 0).all(), "CuPy's kernel would read out of bounds"
        return matrix.has_canonical_format

    def get(self):
        return scipy.sparse.csr_matrix(tuple(array.get() for array in self._arrays()), self.shape)
