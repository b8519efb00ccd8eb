"""A pytest plugin: a test module that imports a package which is not installed is skipped.

pytest imports every module before it picks the GPU tests, and a GPU machine may lack what the other
tests need. test_rehearsal.py checks that no GPU test but Dask's is lost in this way.
"""

import pytest

_OUR_PACKAGES = "bench", "gpukm", "tests"


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            cause = error.__cause__
            if not isinstance(cause, ModuleNotFoundError) or cause.name.startswith(_OUR_PACKAGES):
                raise
            pytest.skip(f"{self.path.name} needs {cause.name}", allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)
