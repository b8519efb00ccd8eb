"""A fit from a given start keeps the bits of the first release, on every path and thread count."""

import json
from pathlib import Path

import pytest

from gpukm import backends
from gpukm.backends.compiled import device, library
from tests.released import bits

RECORDED = json.loads((Path(__file__).parents[2] / "fixtures" / "released-bits.json").read_text())


@pytest.mark.parametrize("name", bits.CASES)
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_compiled(path, threads, name, monkeypatch):
    host_backend = backends.host_backend
    monkeypatch.setattr(backends, "host_backend", lambda limit: host_backend(limit, threads))
    monkeypatch.setattr(device, "_SHORTEST_TASK", 2e4)  # so that every step has several tasks
    assert bits.digest(name) == RECORDED[name]


@pytest.mark.parametrize("name", bits.CASES)
def test_plain_numpy(name, monkeypatch):
    monkeypatch.setenv(library.VARIABLE, library.PLAIN)
    assert bits.digest(name) == RECORDED[name]
