"""The emulated machine: what it offers, and what has been asked of it."""

import itertools
import threading
from collections import Counter

DEVICES = 2
PROCESSORS = 1  # few blocks, so that kernels have to stride
SHARED_BYTES = 227 << 10  # as sm_90 has


class Machine:
    def __init__(self):
        self.memory = 1 << 31
        self.used = self.peak = 0
        self.clock = itertools.count(1)
        self.reset_counts()

    def reset_counts(self):
        self.peak = self.used
        self.counts = Counter()
        self.devices = set()  # that were given work or memory
        self.launches = Counter()  # this and the next two are by kernel
        self.bytes_read = Counter()
        self.bytes_written = Counter()


class _Current(threading.local):
    device = 0
    stream = None  # the default stream, whose work is done at once


machine = Machine()
current = _Current()


def use_device():
    """The current device, for a call that needs its context."""
    machine.devices.add(current.device)
    return current.device


def check_device(what, device):
    if device != use_device():
        raise RuntimeError(f"{what} belongs to cuda:{device}, but cuda:{current.device} is current")


def not_while_capturing(what):
    if current.stream is not None:
        raise RuntimeError(f"{what} is not permitted when a stream is capturing")


def host_waits():
    not_while_capturing("waiting")
    machine.counts["waits"] += 1
