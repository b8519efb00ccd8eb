"""The manual's links lead somewhere, its code runs, and what is generated for it is current."""

import re
import shutil

import pytest
from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import load_digits

import gpukm
from docs.scripts import reference, speed_chart
from docs.scripts.pages import DOCS, LESSONS, examples

ROOT = DOCS.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
WITH_EXAMPLES = (
    "methods kmeans density hierarchy graphs mixtures neighbors scores "
    "categories report cli formats migrating"
)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readmes_table_has_every_page():
    table = (ROOT / "README.md").read_text("utf-8").partition("## Documentation")[2]
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES]
    assert [path for path in paths if f"({path})" not in table] == ["README.md"]


def test_the_reference_is_current_and_has_every_public_name():
    text = reference.PATH.read_text("utf-8")
    assert text == reference.text(), "run python -m docs.scripts.reference"
    names = [*gpukm.__all__, *(f"plot.{name}" for name in gpukm.plot.__all__)]
    assert [name for name in names if f"\n### {name}\n" not in text] == []


def test_the_chart_shows_the_figures_of_the_tables():
    with Image.open(speed_chart.PATH) as chart:
        drawn = chart.info["Description"]
    assert drawn == str(speed_chart.speeds()), "run python -m docs.scripts.speed_chart"


def run_examples(page, variables):
    shutil.copytree(ROOT / "examples", "examples")
    assert examples(page)
    for example in examples(page):
        printed = example.run(variables)
        assert example.shown in (None, printed), example.code
    pyplot.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("page", LESSONS, ids=lambda page: page.name)
def test_the_tutorial_and_each_guide_run_alone(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page, {})


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES.split())
def test_code_and_commands(name, tmp_path, monkeypatch):
    X = load_digits().data
    monkeypatch.chdir(tmp_path)
    gpukm.fit(X, 2).save("model.gpukm")
    run_examples(DOCS / f"{name}.md", {"gpukm": gpukm, "X": X})
