"""The stand-in offers nothing that the real CuPy does not, under the same parameter names."""

import ast
import inspect
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.emulator import STAND_INS, array_math

MEMBERS = [(module, member) for module, members in STAND_INS.items() for member in members]
NEED_CUDA_LIBRARIES = ("cupy.cublas",)


def real_parameters(function, name):
    """None where a compiled function shows no signature."""
    try:
        return list(inspect.signature(function).parameters)
    except (ValueError, TypeError):
        written = re.match(rf"\s*(?:\w+\.)?{name}(\(.*\))", function.__doc__ or "")
        return written and re.findall(r"(\w+)(?:=[^,)]*)?[,)]", written[1])


def assert_takes(stand_in, real):
    used = [name for name in inspect.signature(stand_in).parameters if name != "self"]
    assert real is not None, f"the real {stand_in.__name__} shows no signature to compare with"
    assert [name for name in real if name in used] == used


def test_the_real_cupy_has_the_array_operations():
    import cupy

    assert not array_math.METHODS.keys() - dir(cupy.ndarray)
    assert not array_math.FUNCTIONS.keys() - dir(cupy)


@pytest.mark.parametrize(("module", "member"), MEMBERS, ids=lambda x: getattr(x, "__name__", x))
def test_matches_the_real_cupy(module, member):
    if module in NEED_CUDA_LIBRARIES:
        tree = ast.parse(Path(find_spec(module).origin).read_text())
        (found,) = [node for node in tree.body if getattr(node, "name", "") == member.__name__]
        assert_takes(member, [argument.arg for argument in found.args.args])
        return
    real = getattr(import_module(module), member.__name__)
    if not inspect.isclass(member):
        assert_takes(member, real_parameters(real, member.__name__))
        return
    for name, attribute in vars(member).items():
        if not name.startswith("_"):
            assert hasattr(real, name), name
            if inspect.isfunction(attribute):
                assert_takes(attribute, real_parameters(getattr(real, name), name))
