"""The thread count where threadpoolctl sees no BLAS, as on a Mac."""

import os
import subprocess
import sys

import psutil
import pytest

from gpukm.backends import host
from gpukm.backends.numpy import device

CORES = psutil.cpu_count(logical=False)
AS_ON_A_MAC = """
import threadpoolctl
threadpoolctl.OpenBLASController.filename_prefixes = ()
from gpukm.backends import host
from gpukm.backends.numpy import accelerate, device
threadpoolctl.register(accelerate.BlasStandIn)
host.usable_threads = lambda wanted: wanted
def show():
    with (cpu := device.Cpu()).activate():
        print(cpu.threads)
show()
with threadpoolctl.threadpool_limits(7):
    show(), show()
show()
"""


@pytest.mark.parametrize(
    ("veclib", "openmp", "threads"),
    [("", "", CORES), ("5", "3", 5), ("", "3", 3), ("0", "6,2", 6), ("many", "-1", CORES)],
)
def test_the_environment_sets_it(monkeypatch, veclib, openmp, threads):
    monkeypatch.setattr(device, "_blas_libraries", list)
    monkeypatch.setattr(host, "usable_threads", lambda wanted: wanted)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", veclib)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    with (cpu := device.Cpu()).activate():
        assert cpu.threads == threads


@pytest.mark.slow
def test_threadpoolctl_sets_it_and_puts_it_back():
    environment = os.environ | {"VECLIB_MAXIMUM_THREADS": "3"}
    shown = subprocess.check_output([sys.executable, "-c", AS_ON_A_MAC], env=environment, text=True)
    assert shown.split() == ["3", "7", "7", "3"]
