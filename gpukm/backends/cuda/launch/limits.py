"""A device's limits, and the integer arithmetic of launch sizes."""

from typing import NamedTuple


class Limits(NamedTuple):
    capability: int  # 90 for sm_90
    processors: int  # the number of SMs
    shared_bytes: int  # the most shared memory that one block can have


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size
