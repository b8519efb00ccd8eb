"""The thread count where threadpoolctl sees no BLAS, as with Apple's Accelerate."""

import os
import sys

import psutil
import threadpoolctl


def default_threads() -> int:
    """What the environment asks of BLAS, or else one for each core.

    Efficiency cores count too: threads claim small tasks, so a slow one delays no other.
    """
    for name in "VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS":
        outermost = os.environ.get(name, "").split(",")[0].strip()  # OpenMP's may be a list
        if outermost.isdecimal() and int(outermost):
            return int(outermost)
    return psutil.cpu_count(logical=False) or os.cpu_count() or 1


class BlasStandIn(threadpoolctl.LibController):  # type: ignore[misc]
    """Holds the limit that `threadpool_limits` would give to BLAS, for gpukm's own threads."""

    user_api, internal_api = "blas", "gpukm"
    filename_prefixes = ("_multiarray_umath",)  # it must name a loaded library; this is NumPy's
    _threads = 0

    def get_num_threads(self) -> int:
        return BlasStandIn._threads or default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        BlasStandIn._threads = num_threads

    def get_version(self) -> None:
        return None


if sys.platform == "darwin":
    threadpoolctl.register(BlasStandIn)
