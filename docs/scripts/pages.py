"""Runs the code on the manual's pages.

`python -m docs.scripts.pages` draws the pictures of the tutorial and the guides again, by the very
code that they show.
"""

import contextlib
import io
import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from click.testing import CliRunner
from matplotlib.figure import Figure

from gpukm.cli import main

DOCS = Path(__file__).parents[1]
LESSONS = [DOCS / "tutorial.md", *sorted((DOCS / "guides").glob("*.md"))]
_EXAMPLE = re.compile(
    r"```(?P<language>python|sh)\n(?P<code>.*?)```\n"
    r"(\n```text\n(?P<shown>.*?)```\n)?"
    r"(\n!\[[^]]*\]\((?P<picture>[^)]*)\))?",
    re.S,
)


@dataclass
class Example:
    """A block of code, with what the page shows right after it."""

    language: str
    code: str
    shown: str | None
    picture: str | None

    def run(self, variables: dict[str, Any]) -> str:
        """Returns what it prints. Each line of a shell's block must be a `gpukm` command."""
        if self.language == "sh":
            return "".join(map(_run_command, self.code.splitlines()))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(self.code, variables)
        return printed.getvalue()


def examples(page: Path) -> list[Example]:
    return [Example(**found.groupdict()) for found in _EXAMPLE.finditer(page.read_text("utf-8"))]


def _run_command(line: str) -> str:
    result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    if result.exit_code:
        raise RuntimeError(f"{line}\n{result.output}")
    return result.stdout


def draw(page: Path) -> None:
    """An example's picture is the last figure that it makes."""
    variables: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(DOCS.parent / "examples", "examples")
        for example in examples(page):
            spy = mock.patch.object(Figure, "__init__", autospec=True, side_effect=Figure.__init__)
            with spy as made:
                print(example.run(variables), end="")
            if example.picture:
                made.call_args.args[0].savefig(page.parent / example.picture, dpi=90)


if __name__ == "__main__":
    for lesson in LESSONS:
        print(f"# {lesson.name}")
        draw(lesson)
