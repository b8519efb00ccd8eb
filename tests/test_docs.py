"""The manual's links lead somewhere, and its code and commands run."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from sklearn.datasets import load_digits

import gpukm
from gpukm.cli import main
from tests.data import shards_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = (
    "methods kmeans density hierarchy graphs mixtures neighbors scores "
    "categories report cli formats large-data migrating"
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_every_page_and_public_name_can_be_found():
    readme, reference = PAGES[0].read_text("utf-8"), (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    names = [*gpukm.__all__, *gpukm.plot.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", reference)] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES.split())
def test_code_and_commands(name, tmp_path, monkeypatch):
    page, X = ROOT / "docs" / f"{name}.md", load_digits().data
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    Path("shards").mkdir()
    shards_of(X.astype(np.float32), Path("shards"), 3)
    gpukm.fit(X, 2).save("model.gpukm")
    lines = "".join(blocks(page, "sh")).splitlines()
    assert lines or blocks(page, "python")
    exec("\n".join(blocks(page, "python")), {"gpukm": gpukm, "X": X})
    pyplot.close("all")
    for line in lines:
        result = CliRunner().invoke(main, shlex.split(line, True)[1:], catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"
