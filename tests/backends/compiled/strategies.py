"""Rows and centres at awkward shapes, with values that are hard for a screen."""

import numpy as np
from hypothesis import strategies as st
from scipy.sparse import csr_array

from gpukm.backends.protocol import center_dtype

# Either side of a vector, a tile, a centre tile, the reference's lanes and each change of screen.
ROWS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 130, 600]
COLUMNS = [1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 15, 16, 17, 24, 25, 31, 32, 33, 47, 63, 64, 65, 100, 257]
CENTERS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 25, 31, 32, 33, 48, 63, 65, 100, 290]
WIDE = np.float32, np.float64


def _two_groups(random, shape):
    return random.normal(size=shape) + 1e4 * random.integers(0, 2, (shape[0], 1))


def _one_large_column(random, shape):
    values = random.normal(size=shape)
    values[:, 0] *= 1e3
    return values


def _half_steps(random, shape):
    """As far from an 8-bit code as can be, and on the same side in every column."""
    values = random.integers(-126, 126, shape) + 0.499
    values[:, 0] = 127
    return values * random.choice([-1, 1], (shape[0], 1))


KINDS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "ties": lambda random, shape: random.integers(0, 3, shape) * 1.0,
    "all equal": lambda random, shape: np.full(shape, 0.1),
    "zeros": lambda random, shape: np.zeros(shape),
    "largest codes": lambda random, shape: np.ones(shape) * random.choice([-1, 1], (shape[0], 1)),
    "half steps": _half_steps,
    "off centre": lambda random, shape: random.normal(size=shape) + 1e6,
    "two groups": _two_groups,
    "one large column": _one_large_column,
    "rows of every size": lambda random, shape: (
        random.normal(size=shape) * 2.0 ** random.integers(-140, 120, (shape[0], 1))
    ),
    "values of every size": lambda random, shape: (
        random.normal(size=shape) * 2.0 ** random.integers(-150, 126, shape)
    ),
}


def _as_type(values, dtype):
    if dtype == np.uint8:
        return np.clip(np.abs(values) * 40, 0, 255).astype(dtype)
    largest = min(float(np.finfo(dtype).max), 1e100)
    return np.clip(values, -largest, largest).astype(dtype)


@st.composite
def problems(draw, layouts=("dense", "dense", "sparse")):
    """Rows, centres of their `center_dtype`, and a generator for whatever else a test needs."""
    n, d, k = (draw(st.sampled_from(sizes)) for sizes in (ROWS, COLUMNS, CENTERS))
    sparse = draw(st.sampled_from(layouts)) == "sparse"
    dtype = draw(st.sampled_from([np.float32, np.float64] + [np.uint8, np.float16] * (not sparse)))
    scales = [1, 1, 1e-30, 1e30] + [1e-90, 1e90] * (dtype == np.float64)
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = KINDS[draw(st.sampled_from(list(KINDS)))]
    values = kind(random, (n + k, d)) * (draw(st.sampled_from(scales)) if dtype in WIDE else 1)
    if sparse:
        values *= random.random(values.shape) < draw(st.sampled_from([0.05, 0.5, 1]))
    values = _as_type(values, dtype)
    rows, centers = values[:n], values[n:].astype(center_dtype(dtype))
    if dtype in WIDE and draw(st.booleans()):  # rows on a centre, or halfway between two
        pairs = centers[random.integers(0, k, (2, n))]
        rows = pairs[0] / 2 + pairs[1] / 2
    if sparse:
        rows, index = csr_array(rows), draw(st.sampled_from([np.int32, np.int64]))
        rows.indices, rows.indptr = rows.indices.astype(index), rows.indptr.astype(index)
    return rows, centers, random
