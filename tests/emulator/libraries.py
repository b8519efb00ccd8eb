"""cuBLAS and cuSPARSE, with the demands that CuPy's wrappers make."""

import numpy as np
import scipy.sparse

from tests.emulator.arrays import asarray, contents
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
    has_canonical_format = False

    def __init__(self, arg1, shape=None):
        (self.data, self.indices, self.indptr), self.shape = arg1, shape
        data, indices, indptr = map(contents, arg1)
        assert indices.dtype == indptr.dtype == np.int32
        assert (len(indptr), indptr[0], indptr[-1]) == (shape[0] + 1, 0, len(data))

    def _arrays(self):
        return self.data, self.indices, self.indptr

    def tocsr(self):
        return self

    def copy(self):
        return csr_matrix(tuple(array.copy() for array in self._arrays()), self.shape)

    def sum_duplicates(self):
        matrix = scipy.sparse.csr_array(tuple(map(contents, self._arrays())), self.shape)
        matrix.sum_duplicates()
        self.data, self.indices, self.indptr = map(
            asarray, (matrix.data, matrix.indices, matrix.indptr)
        )
        self.has_canonical_format = True


def spmm(a, b, c=None):
    assert all(array.data.ptr % 16 == 0 for array in a._arrays()), "cuSPARSE may fault"
    data, indices, indptr = map(contents, a._arrays())
    assert len(data), "cuSPARSE refuses null arrays"
    matrix = scipy.sparse.csr_array((_flushed(data), indices, indptr), a.shape)
    assert a.has_canonical_format
    assert matrix.has_canonical_format
    assert b.flags.f_contiguous
    assert c.flags.f_contiguous
    assert data.dtype == b.dtype == c.dtype, "CuPy would convert c, and fill the copy"
    assert c.shape == (a.shape[0], b.shape[1])
    machine.launches["spmm"] += 1
    with np.errstate(all="ignore"):
        contents(c)[...] = _flushed(matrix @ _flushed(contents(b)) + 0 * contents(c))
    return c
