"""How much of the host's memory, and how many of its CPUs, this process may use."""

import math
import os
import sys
import time
from functools import lru_cache

import psutil

from gpukm.backends import cgroups

_RLIMITS: dict[int, str] = {}  # maps each rlimit to psutil's name for the memory that it limits
if sys.platform == "linux":
    import resource

    _RLIMITS = {resource.RLIMIT_AS: "vms", resource.RLIMIT_DATA: "data"}

_BUDGET_SHARE = 0.6  # the fraction of the free memory that a call may use
_MOMENT_SECONDS = 0.1
_LEAST_FREE = 1 << 24  # a process at its limit still has some free space within its own heap
_THREAD_BYTES = 72 << 20  # of address space: a stack, and an arena of glibc's allocator
_THREADS_SHARE = 0.2  # the fraction of the free address space that threads may take


def free_memory() -> int:
    """In bytes: the least that the host, the process's control groups and its rlimits leave."""
    return int(max(min(_shared_limits(_moment())[0], _free_address_space()), _LEAST_FREE))


def default_budget() -> int:
    return int(_BUDGET_SHARE * free_memory())


def spare_address_space() -> None:
    """Under an rlimit, keeps PyArrow's own allocator from reserving a gigabyte at its first use."""
    if _free_address_space() < math.inf:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def usable_threads(wanted: int) -> int:
    """Threads beyond a CPU quota or the affinity would only wait for one another."""
    most = min(wanted, _shared_limits(_moment())[1])
    if sys.platform == "linux" and (allowed := len(os.sched_getaffinity(0))) < _host_cpus():
        most = min(most, allowed)
    return int(min(math.ceil(most), 1 + _THREADS_SHARE * _free_address_space() / _THREAD_BYTES))


@lru_cache(maxsize=1)
def _host_cpus() -> int:
    return os.cpu_count() or 1


def _moment() -> int:
    return int(time.monotonic() / _MOMENT_SECONDS)


@lru_cache(maxsize=1)
def _shared_limits(moment: int) -> tuple[float, float]:
    """Free bytes and CPUs. Reading them takes as long as a small fit, so `moment` keys a cache."""
    return min(psutil.virtual_memory().available, cgroups.free_memory()), cgroups.cpu_quota()


def _free_address_space() -> float:
    """Under `ulimit -v` and `ulimit -d`, which count memory that is mapped but not yet used."""
    free = math.inf
    for kind, used in _RLIMITS.items():
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free = min(free, max(limit - getattr(psutil.Process().memory_info(), used), 0))
    return free
