"""Which screen and which bounds suit a shape. Every plan gives the same labels."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpukm.backends.protocol import Measure, center_dtype

TILE_CENTERS = 32  # kTileLanes in kernels/cpu/common/base.h
MOST_TREE_COLUMNS = 16  # of a k-d tree

_MOST_CODED_COLUMNS = 1 << 16
_MOST_DIRECT_BYTES = 96  # per row; for wider rows, the 8-bit screen is faster
_MOST_UNSCREENED_COLUMNS = 4
_MOST_SUBTRACTED_COLUMNS = 4  # as in `FewProducts::pays`: wider rows are ranked by products
_MOST_FEW_COLUMNS = 32
_MOST_FEW_COLUMNS_WORK = 32_000  # operations per row x bytes per value; past this, Yinyang wins
_GROUPS = 16, 128  # the range of the cap on a row's number of lower bounds


class Screen(IntEnum):
    """kernels/cpu/common/tile.h has the same numbers."""

    INT8 = 0
    DIRECT = 1
    FEW_COLUMNS = 2
    SPARSE = 3
    PRODUCT = 4  # only in a neighbour search
    AXES = 5  # comes before INT8 if the centring has axes; never planned


class Plan(NamedTuple):
    screen: Screen
    panels_per_group: int  # how many panels of centres share one of a row's lower bounds
    groups: int


def tile_screen(d: int, dtype: DTypeLike, sparse: bool, manhattan: bool) -> Screen:
    if sparse:
        return Screen.SPARSE
    narrow = d * center_dtype(dtype).itemsize <= _MOST_DIRECT_BYTES
    return Screen.DIRECT if manhattan or narrow or d > _MOST_CODED_COLUMNS else Screen.INT8


def index_screen(d: int, sparse: bool, measure: Measure = Measure.SQUARED) -> Screen:
    """For a neighbour search. FEW_COLUMNS there means the reference distance itself."""
    if sparse:
        return Screen.SPARSE
    if d <= _MOST_UNSCREENED_COLUMNS:
        return Screen.FEW_COLUMNS
    if not measure.adds_squares or d > _MOST_CODED_COLUMNS:
        return Screen.DIRECT
    return Screen.PRODUCT if d <= MOST_TREE_COLUMNS else Screen.INT8


def plan(
    d: int, dtype: DTypeLike, k: int, *, sparse: bool, manhattan: bool = False, prune: bool = False
) -> Plan:
    """For sparse rows, d is how many values a row stores."""
    screen, panels = tile_screen(d, dtype, sparse, manhattan), -(-k // TILE_CENTERS)
    work = k * _few_columns_work(d, dtype)
    if not (sparse or manhattan) and d <= _MOST_FEW_COLUMNS and work <= _MOST_FEW_COLUMNS_WORK:
        return Plan(Screen.FEW_COLUMNS, panels, 1)
    panels_per_group = -(-panels // (most_groups(d, dtype, k) if prune else 1))
    return Plan(screen, panels_per_group, -(-panels // panels_per_group))


def _few_columns_work(d: int, dtype: DTypeLike) -> int:
    """For one pair: by differences, or by float32 products, which leave some rows to those."""
    return (
        (2 * d + 5) * center_dtype(dtype).itemsize if d <= _MOST_SUBTRACTED_COLUMNS else 5 * (d + 6)
    )


def most_groups(d: int, dtype: DTypeLike, k: int) -> int:
    """How many lower bounds a row may keep: a quarter of its own bytes, clamped to `_GROUPS`."""
    affordable = min(max(d * np.dtype(dtype).itemsize // 16, _GROUPS[0]), _GROUPS[1])
    return min(-(-k // TILE_CENTERS), affordable)


def batch_rows(screen: Screen) -> int:
    """How many rows are screened against each panel of centres while both are in the cache."""
    return 4096 if screen == Screen.FEW_COLUMNS else 512


def row_nanoseconds(screen: Screen, d: int, k: int) -> float:
    """A rough estimate of the time to screen one row against all the centres."""
    per_value = {Screen.INT8: 0.005, Screen.SPARSE: 0.05}.get(screen, 0.02)
    return 5 + (k + 8) * (d + 4) * per_value
