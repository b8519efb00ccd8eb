"""The limits that Linux's control groups set, as Docker, Kubernetes, Slurm and systemd do.

A limit on any group above the process's own binds it too. Versions 1 and 2 may both be mounted.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")
_UNLIMITED = 2**62  # version 1 writes "no limit" as a number near 2**63
# Page cache, which the kernel frees before it kills a process. It excludes shared memory and tmpfs.
_CACHE_V2: tuple[str, ...] = "inactive_file", "active_file", "slab_reclaimable"
_CACHE_V1 = "total_inactive_file", "total_active_file"


def free_memory() -> float:
    """The bytes that the process can still take before any group's limit; else infinity."""
    return min(map(_free_in, _groups("memory")), default=math.inf)


def cpu_quota() -> float:
    """How many CPUs' worth of time the process may use; else infinity."""
    return min(map(_quota_of, _groups("cpu")), default=math.inf)


def _free_in(group: Path) -> float:
    # Past memory.high nothing is killed, but the process is slowed almost to a stop.
    if limits := _numbers(group, "memory.max", "memory.high"):
        used, cache, stat = _numbers(group, "memory.current"), _CACHE_V2, _stat(group)
    else:
        limits, stat = _numbers(group, "memory.limit_in_bytes"), _stat(group)
        limits.append(stat.get("hierarchical_memory_limit", _UNLIMITED))  # of unmounted ancestors
        used, cache = _numbers(group, "memory.usage_in_bytes"), _CACHE_V1
    if min(limits) >= _UNLIMITED:
        return math.inf
    return min(limits) - max(sum(used) - sum(stat.get(name, 0) for name in cache), 0)


def _quota_of(group: Path) -> float:
    times = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return times[0] / times[1] if len(times) == 2 else math.inf


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's group, and of those above it as far as they are mounted."""
    paths = {}  # the process's group, by file system type
    for line in _text(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(PROCESS / "mountinfo").splitlines():
        if " - cgroup" not in line:
            continue
        mount, _, system = line.partition(" - ")
        kind, *_, options = system.split()
        if kind in paths and (kind == "cgroup2" or controller in options.split(",")):
            root, folder = map(_unescaped, mount.split()[3:5])
            # In a container, the group that is mounted may not be known by the process's path.
            is_below = paths[kind].is_relative_to(root) and ".." not in paths[kind].parts
            own = paths[kind].relative_to(root) if is_below else PurePosixPath()
            yield from (Path(folder, each) for each in (own, *own.parents))


def _unescaped(path: str) -> str:
    """mountinfo writes a space or a backslash in octal."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _numbers(group: Path, *files: str) -> list[int]:
    """The numbers in a group's files, without "max" and -1, which mean no limit."""
    return [int(word) for name in files for word in _text(group / name).split() if word.isdigit()]


def _stat(group: Path) -> dict[str, int]:
    words = _text(group / "memory.stat").split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def _text(path: Path) -> str:
    """Empty where a system, or a group, has no such file."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
