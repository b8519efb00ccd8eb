from importlib import import_module

import pytest


@pytest.fixture
def break_kernel(emulator, monkeypatch):
    """Changes a piece of the real kernels' text."""
    loader = import_module("gpukm.backends.cuda.launch.loader")
    source = loader.Variant.source

    def change(old, new):
        monkeypatch.setattr(loader.Variant, "source", lambda self: source(self).replace(old, new))
        loader.load.cache_clear()

    yield change
    loader.load.cache_clear()
