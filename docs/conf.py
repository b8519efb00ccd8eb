"""Sphinx's settings for `make docs`.

The site's source is the whole checkout, so a link is the same there and on a Git host. Its home
page is the README, whose table of pages is also its menu.
"""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "gpukm"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/guides/*.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
smartquotes = False  # it would turn a flag's two hyphens into a dash
highlight_language = "none"

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_show_sphinx = html_use_index = False


def add_menu(app: Sphinx, name: str, source: list[str]) -> None:
    """A row of the table whose first cell is bold begins a part of the menu."""
    if name != root_doc:
        return
    table = source[0].partition("## Documentation")[2]
    for part in table.split("\n| **")[1:]:
        caption, pages = part.partition("**")[0], re.findall(r"\]\((\S+\.md)\)", part)
        lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```"]
        source[0] += "\n" + "\n".join(lines) + "\n"


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_menu)
    app.connect("build-finished", add_index)
