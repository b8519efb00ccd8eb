"""The default budget and the threads stay within the limits on the process."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from threadpoolctl import threadpool_limits

import gpukm
from gpukm.backends import cgroups, host, select_backend
from gpukm.data import cluster
from tests.data import blobs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

MB = 10**6
V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Makes a /proc/self and the groups that it names, in a folder."""

    def make(membership, mounts, files):
        lines = ["22 1 8:1 / / rw - ext4 /dev/sda1 rw"] + [
            f"30 22 0:26 {root} {tmp_path}/sys\\040fs/{folder} rw a:4 - {kind} cgroup {options}"
            for root, folder, kind, options in mounts
        ]
        (tmp_path / "cgroup").write_text(membership)
        (tmp_path / "mountinfo").write_text("\n".join(lines))
        for name, content in files.items():
            (tmp_path / "sys fs" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "sys fs" / name).write_text(f"{content}\n")
        host._shared_limits.cache_clear()

    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    yield make
    host._shared_limits.cache_clear()


V2 = "0::/pod/app\n", [("/", "v2", "cgroup2", "rw")]
V1_MOUNTS = [("/", "mem", "cgroup", "rw,memory"), ("/", "cpu", "cgroup", "rw,cpu,cpuacct")]
V1 = "4:memory:/job/step\n2:cpu,cpuacct:/job\n0::/\n", [*V1_MOUNTS, ("/", "v2", "cgroup2", "rw")]


def v2(folder, limit, used, stat=""):
    files = {"max": limit, "current": used, "stat": stat}
    return {f"v2/{folder}/memory.{name}": content for name, content in files.items()}


def v1(folder, limit, used, stat=""):
    files = {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": stat}
    return {f"mem/{folder}/memory.{name}": content for name, content in files.items()}


CACHE = f"file {300 * MB}\nshmem {50 * MB}\ninactive_file {200 * MB}\nactive_file {50 * MB}"
V1_CACHE = f"inactive_file 1\ntotal_inactive_file {200 * MB}\ntotal_active_file {50 * MB}"


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        pytest.param(V2, v2("pod/app", 300 * MB, 100 * MB), id="v2"),
        pytest.param(V2, v2("pod/app", "max", 9) | v2("pod", 500 * MB, 300 * MB), id="v2 parent"),
        pytest.param(V2, v2("pod/app", 400 * MB, 9) | v2("pod", 900 * MB, 700 * MB), id="siblings"),
        pytest.param(V2, v2("pod/app", 400 * MB, 450 * MB, CACHE), id="v2 page cache"),
        pytest.param(V2, v2("pod", 10**12, 0) | {"v2/pod/memory.high": 200 * MB}, id="high"),
        pytest.param(("0::/\n", V2[1]), v2(".", 300 * MB, 100 * MB), id="own namespace"),
        pytest.param(V1, v1("job/step", 300 * MB, 100 * MB), id="v1"),
        pytest.param(
            V1, v1("job/step", V1_UNLIMITED, 9) | v1("job", 250 * MB, 50 * MB), id="above"
        ),
        pytest.param(V1, v1("job/step", 400 * MB, 450 * MB, V1_CACHE), id="v1 page cache"),
        pytest.param(
            ("4:memory:/docker/ab\n", [("/docker/ab", "mem", "cgroup", "rw,memory")]),
            v1(".", V1_UNLIMITED, 100 * MB, f"hierarchical_memory_limit {300 * MB}"),
            id="only its own is mounted",
        ),
    ],
)
def test_the_default_budget_is_a_share_of_what_the_groups_leave(groups, layout, files):
    groups(*layout, files)
    assert select_backend("numpy", None, None).budget == 120 * MB


@pytest.mark.parametrize(
    ("layout", "files"),
    [
        (V2, v2("pod/app", "max", 9) | {"v2/pod/cpu.max": "max 100000"}),
        (V1, v1("job", V1_UNLIMITED, 9) | {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 9}),
        (("", []), {}),
    ],
)
def test_groups_without_limits(groups, layout, files):
    groups(*layout, files)
    assert cgroups.free_memory() == cgroups.cpu_quota() == np.inf


def test_a_result_that_the_group_has_no_room_for_is_refused(groups):
    rows = blobs(30_000, 2, 3)
    model = gpukm.fit(rows[:1000], 1000, init=rows[:1000], max_iter=1)
    groups(*V2, v2("pod", 200 * MB, 100 * MB))
    with pytest.raises(MemoryError, match="120,000,000 bytes, which is more than the host has"):
        model.transform(rows)


@pytest.mark.parametrize("dask_limit", [None, 10**12])
def test_dask_workers_divide_their_groups_memory(groups, monkeypatch, dask_limit):
    groups(*V2, v2("pod", 300 * MB, 100 * MB) | {"v2/pod/cpu.max": "100000 100000"})
    memory, state = SimpleNamespace(memory_limit=dask_limit), SimpleNamespace(nthreads=8)
    worker = SimpleNamespace(address="one", memory_manager=memory, state=state)
    monkeypatch.setattr(cluster, "get_worker", lambda: worker)
    backend = cluster.Placement("numpy", None, {"one": 4}).make(np.zeros((1, 1)))
    with backend.activate():
        assert (backend.budget, backend.threads) == (30 * MB, 1)


def threads_of_a_fit():
    backend = select_backend("numpy", None, None)
    with threadpool_limits(8), backend.activate():
        return backend.threads


@pytest.mark.parametrize(
    ("layout", "files", "threads"),
    [
        (V2, {"v2/pod/cpu.max": "250000 100000", "v2/pod/app/cpu.max": "max 100000"}, 3),
        (V1, {"cpu/job/cpu.cfs_quota_us": 20000, "cpu/job/cpu.cfs_period_us": 100000}, 1),
        (V2, {}, 8),
    ],
)
def test_threads_under_a_quota(groups, monkeypatch, layout, files, threads):
    groups(*layout, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(os.cpu_count()))
    assert threads_of_a_fit() == threads


@pytest.mark.skipif(os.cpu_count() == 1, reason="there is no CPU to leave out")
def test_threads_under_an_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert threads_of_a_fit() == 1
    finally:
        os.sched_setaffinity(0, allowed)


UNDER_RLIMIT = """
import resource, sys, psutil, threadpoolctl, gpukm
kind, used = getattr(resource, f"RLIMIT_{sys.argv[1]}"), {"AS": "vms", "DATA": "data"}[sys.argv[1]]
threadpoolctl.threadpool_limits(16)
limit = getattr(psutil.Process().memory_info(), used) + 500 * 10**6
resource.setrlimit(kind, (limit, limit))
print(gpukm.fit(sys.argv[2], 2, max_iter=2, backend="numpy").centers.max(axis=1).tolist())
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["AS", "DATA"])
def test_a_file_larger_than_an_rlimit_streams(kind, tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (1_500_000, 100))
    rows[::500] = 7
    del rows
    output = subprocess.check_output([sys.executable, "-c", UNDER_RLIMIT, kind, tmp_path / "X.npy"])
    assert sorted(json.loads(output)) == [0, 7]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["X.parquet", "X.csv"])
def test_a_tables_reader_fits_under_an_rlimit_too(name, tmp_path):
    column = np.float32(7) * (np.arange(300_000 if "parquet" in name else 20_000) % 2)
    table = pa.table({f"c{index}": column.astype(np.float32) for index in range(100)})
    (parquet.write_table if "parquet" in name else csv.write_csv)(table, tmp_path / name)
    output = subprocess.check_output([sys.executable, "-c", UNDER_RLIMIT, "AS", tmp_path / name])
    assert sorted(json.loads(output)) == [0, 7]
