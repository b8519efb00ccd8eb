"""The README's examples run under the lowest versions that pyproject.toml allows."""

import json
import re
import shlex
import shutil
import sys
import tomllib
import venv
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement

from gpukm.backends.compiled import library
from tests.every_method import CENTROID_METHODS
from tests.test_examples import EXAMPLES, output_of

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lowest versions")]

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIREMENTS = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["plot"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Those versions, with links to the checkout's gpukm and to the extension that is built."""
    folder = tmp_path_factory.mktemp("lowest")
    venv.create(folder)
    install = sys.executable, "-m", "uv", "pip", "install", "--resolution=lowest-direct"
    output_of(*install, f"--python={folder}", "--quiet", *REQUIREMENTS, folder=folder)
    (folder / "gpukm").mkdir()
    built = Path(library.extension.__file__).parent.glob("_gpukm_cpu*") if library.extension else ()
    for path in ROOT / "gpukm", *built:
        (folder / "gpukm" / path.name).symlink_to(path)
    return folder


@pytest.fixture
def python(environment, tmp_path):
    """A function that runs it in a folder with the examples, and returns what it printed."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    executable, path = environment / "bin" / "python", str(environment / "gpukm")
    # uv compiles no bytecode, so the first import must be allowed to keep it.
    variables = {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}
    return lambda *given: output_of(executable, *given, folder=tmp_path, **variables)


def test_each_floor_is_what_gets_installed(python):
    """uv takes a later version without a word if two floors do not go together."""
    floors = {
        requirement.name: next(
            each.version for each in requirement.specifier if ">" in each.operator
        )
        for requirement in map(Requirement, REQUIREMENTS)
    }
    script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    installed = dict(zip(floors, python("-c", script, *floors).split(), strict=True))
    assert {
        name: version
        for name, version in installed.items()
        if not f"{version}.".startswith(f"{floors[name]}.")
    } == {}


def test_the_code_and_the_demo(python):
    assert "1797" in python("-c", "\n".join(re.findall(r"```python\n(.*?)```", README, re.S)))
    assert len(json.loads(python("-m", "gpukm", "demo", "--json"))["fits"]) == len(CENTROID_METHODS)
    assert json.loads(python("-m", "gpukm", "doctor", "--json"))["cpu"] == library.describe()


@pytest.mark.parametrize(
    ("suffix", "write", "read"),
    [
        (".csv", "to_csv", pd.read_csv),
        (".parquet", "to_parquet", pd.read_parquet),
        (".xlsx", "to_excel", partial(pd.read_excel, engine="openpyxl")),
    ],
    ids=["csv", "parquet", "xlsx"],
)
def test_from_a_table_to_segments(python, tmp_path, suffix, write, read):
    fit, *shown = re.search(r"```console\n\$ gpukm (.*?)\n```", README, re.S)[1].splitlines()
    predict = re.search(r"`gpukm (predict .*?)`", README)[1]
    penguins = tmp_path / "examples" / f"penguins{suffix}"
    if not penguins.exists():
        getattr(pd.read_csv(penguins.with_suffix(".csv")), write)(penguins, index=False)
    shutil.copy(penguins, tmp_path / f"new{suffix}")

    def gpukm(command):
        return python("-m", "gpukm", *shlex.split(command.replace(".csv", suffix))).splitlines()

    printed, cut = gpukm(fit), shown.index("...")
    assert [*printed[:cut], "...", *printed[cut + 1 - len(shown) :]] == shown
    gpukm(predict)
    segments, predicted = (
        read(tmp_path / f"{name}{suffix}") for name in ("segments", "new-segments")
    )
    assert set(segments["species"][segments["cluster"] == 0]) == {"Gentoo"}
    pd.testing.assert_frame_equal(predicted, segments)


@pytest.mark.parametrize(("name", "expected", "picture"), EXAMPLES)
def test_example(python, name, expected, picture, tmp_path):
    assert expected in python(f"examples/{name}.py")
    assert picture is None or (tmp_path / picture).exists()
