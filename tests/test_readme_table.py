"""The README's command on a real table prints what the README shows."""

import re
import shutil
from pathlib import Path

import pandas as pd
from click.testing import CliRunner

from gpukm.cli import main

ROOT = Path(__file__).parents[1]


def test_from_a_table_to_segments(tmp_path, monkeypatch):
    readme = (ROOT / "README.md").read_text("utf-8")
    command, *shown = re.search(r"```console\n\$ gpukm (.*?)\n```", readme, re.S)[1].splitlines()
    monkeypatch.chdir(tmp_path)
    Path("examples").mkdir()
    shutil.copy(ROOT / "examples" / "penguins.csv", "examples")
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    printed, cut = result.stdout.splitlines(), shown.index("...")
    assert (result.exit_code, result.stderr) == (0, "")
    assert [*printed[:cut], "...", *printed[cut + 1 - len(shown) :]] == shown

    segments = pd.read_csv("segments.csv")
    assert segments["cluster"].isna().sum() == 11
    assert set(segments["species"][segments["cluster"] == 0]) == {"Gentoo"}
    shutil.copy("examples/penguins.csv", "new.csv")
    CliRunner().invoke(main, re.search(r"`gpukm (predict .*?)`", readme)[1], catch_exceptions=False)
    assert Path("new-segments.csv").read_bytes() == Path("segments.csv").read_bytes()
