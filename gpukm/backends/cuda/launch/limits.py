"""A device's limits, and the integer arithmetic of launch sizes."""

from typing import NamedTuple

# The terms of distances that an SM computes per clock, by what limits the kernel: on most GPUs,
# and on those with fast float64. The figures come from the instructions' peak rates.
_RATES = {
    "tensor": (256, 512),
    "float32": (32, 32),
    "memory": (4, 4),
    "float64": (1, 16),
    "reference": (0.4, 4),
}
_FAST_FLOAT64 = 80, 90, 100
LAUNCH_CLOCKS = 1 << 29  # about 0.4 s, where a display's watchdog ends a launch after 2 s


class Limits(NamedTuple):
    capability: int  # 90 for sm_90
    processors: int  # the number of SMs
    shared_bytes: int  # the most shared memory that one block can have

    def launch_terms(self, pipeline: str) -> int:
        """The most terms that one launch may have to compute, if `pipeline` limits its speed."""
        rate = _RATES[pipeline][self.capability in _FAST_FLOAT64]
        return int(self.processors * rate * LAUNCH_CLOCKS)

    def windows(self, count: int, terms: int, pipeline: str) -> list[dict[str, int]]:
        """Splits `count` items of up to `terms` terms into launches: their `Window` structs."""
        size = max(self.launch_terms(pipeline) // max(terms, 1), 1)
        return [{"start": at, "size": min(size, count - at)} for at in range(0, count, size)]


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size
