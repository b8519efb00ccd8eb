"""Keeping what one step has freed from adding to the next step's memory."""

import ctypes
import platform
import sys


def release_unused() -> None:
    """glibc and Arrow each keep the memory that was freed, and neither can reuse the other's."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
