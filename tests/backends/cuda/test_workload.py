"""The sanitizers can only find a fault in code that their workload runs."""

from importlib import import_module

import pytest

from tests.backends.cuda import workload
from tests.emulator import compiler, kernels
from tests.emulator.loops import LoopCoverage

pytestmark = [pytest.mark.emulator, pytest.mark.slow]


@pytest.fixture
def loader(emulator):
    loader = import_module("gpukm.backends.cuda.launch.loader")
    loader.load.cache_clear()
    yield loader
    loader.load.cache_clear()


def test_it_launches_every_kernel_and_repeats_every_loop(emulator, loader, monkeypatch, tmp_path):
    sources = "".join(path.read_text() for path in loader.KERNELS.rglob("*.cu*"))
    names = loader.signatures(sources).keys()
    assert len(names) == sources.count("__global__")
    coverage, libraries = LoopCoverage(loader.KERNELS, tmp_path), []

    def build(source):
        libraries.append(compiler.Library(source))
        return libraries[-1]

    monkeypatch.setattr(loader, "KERNELS", tmp_path)
    monkeypatch.setattr(kernels, "Library", build)
    workload.main()
    assert emulator.launches.keys() == {*names, "gemm"}
    assert emulator.counts["graph_launches"]
    missed = coverage.never_repeated(library._library for library in libraries)
    assert not missed, " ".join(missed)
