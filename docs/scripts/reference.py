"""`python -m docs.scripts.reference` writes docs/reference.md from the docstrings.

The page is plain Markdown and is committed, so that a Git host shows it too.
"""

import inspect
import re
import textwrap
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import gpukm
from gpukm.estimators.centroid import CentroidEstimator
from gpukm.methods import METHODS
from gpukm.methods.method import Method
from gpukm.methods.option import Option, options_of
from gpukm.models.model import Model
from gpukm.options import DEFAULT_METHOD, all_options, methods_help

PATH = Path(__file__).parents[1] / "reference.md"
_HEAD = """\
<!-- Written by `python -m docs.scripts.reference`. Edit the docstrings, and not this page. -->

# Reference

Every public name, as `help` describes it. [Using the Python API](api.md) has the rules they share.
"""
# Bases that are private, but whose members every subclass has.
_TITLES = {Model: "Every model", CentroidEstimator: "Estimators with centres"}
_SECTION = re.compile(r"^(Args|Attributes):\n((?: {4}.*\n?)+)", re.M)


def _markdown(text: str) -> str:
    """A paragraph on one line. Outside code, `n x d` gets its proper sign and stars stay stars."""
    pieces = " ".join(text.split()).split("`")
    pieces[::2] = [piece.replace(" x ", " × ").replace("*", r"\*") for piece in pieces[::2]]
    return "`".join(pieces)


def _parse(docstring: str) -> tuple[list[str], dict[str, str]]:
    """Its paragraphs, and the meaning of each name under `Args` or `Attributes`."""
    docstring, named = inspect.cleandoc(docstring), {}
    for _, lines in _SECTION.findall(docstring):
        for entry in re.split(r"\n(?=\S)", textwrap.dedent(lines).strip()):
            names, meaning = entry.split(": ", 1)
            named[", ".join(f"`{name}`" for name in names.split(", "))] = _markdown(meaning)
    paragraphs = _SECTION.sub("", docstring).split("\n\n")
    return [_markdown(each) for each in paragraphs if each.strip()], named


def _table(heads: list[str], rows: Iterable[Iterable[str]]) -> list[str]:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in rows]
    rule = " | ".join("---" for _ in heads)
    return ["\n".join(f"| {line} |" for line in [" | ".join(heads), rule, *lines])] if lines else []


def _call(name: str, function: Any) -> str:
    """Without annotations. `fit` gets `**options` in place of those of all the methods."""
    signature = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    hidden = all_options().keys() - {"k"} if function is gpukm.fit else {"self"}
    arguments = [
        each.replace(annotation=each.empty)
        for each in signature.parameters.values()
        if each.name not in hidden
    ]
    if function is gpukm.fit:
        arguments.append(inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD))
    return name + str(inspect.Signature(arguments)).replace("'", '"')


def _signature(name: str, function: Any) -> str:
    call = _call(f"gpukm.{name}", function)
    lines = textwrap.fill(call, 96, subsequent_indent="    ", break_on_hyphens=False)
    return f"```text\n{lines}\n```"


def _function(name: str, function: Any) -> list[str]:
    paragraphs, arguments = _parse(function.__doc__.removesuffix(methods_help(METHODS)))
    table = _table(["Argument", "Meaning"], arguments.items())
    return [f"### {name}", _signature(name, function), *paragraphs, *table]


def _option(option: Option) -> list[str]:
    default = "" if option.required or option.default is None else f"`{option.default!r}`"
    choices = ", ".join(f'`"{choice}"`' for choice in option.choices)
    meaning = _markdown(option.help) + (f" Choices: {choices}." if choices else "")
    return [f"`{option.name}`", default.replace("'", '"'), meaning]


def _method(name: str, method: type[Method]) -> list[str]:
    """A method with centres lists only how its options differ from those of the default method."""
    usual = METHODS[DEFAULT_METHOD]
    rows = [_option(option) for option in options_of(method).values()]
    shared = []
    if method is not usual and method.model is usual.model:
        shared = [row for row in map(_option, options_of(usual).values()) if row in rows]
    summary = _markdown(method.__doc__.partition("\n")[0])
    metrics = ", ".join(f'`"{metric}"`' for metric in method.metrics)
    text = f"{summary} Returns {_link(method.model)}. Metrics: {metrics}."
    if shared:
        names = ", ".join(row[0] for row in shared)
        text += f" It takes {names} as [`{DEFAULT_METHOD}`](#method-{DEFAULT_METHOD}) does."
    table = _table(["Option", "Default", "Meaning"], [row for row in rows if row not in shared])
    return [f'### Method "{name}"', text, *table]


def _link(kind: type) -> str:
    title = _TITLES.get(kind, kind.__name__)
    text = title[0].lower() + title[1:] if kind in _TITLES else f"`{title}`"
    return f"[{text}](#{title.lower().replace(' ', '-')})"


def _class(kind: type, documented: list[type], is_made_by_users: bool) -> list[str]:
    """The members of an undocumented base are listed as the class's own."""
    paragraphs, members = _parse(kind.__doc__)
    base = next((each for each in kind.__mro__[1:] if each in documented), object)
    for owner in reversed(kind.__mro__):
        if owner.__module__.startswith("gpukm") and not issubclass(base, owner):
            members |= _members(owner)
    if base is not object:
        paragraphs.append(f"It also has the members of {_link(base)}.")
    signature = [_signature(kind.__name__, kind)] if is_made_by_users else []
    table = _table(["Member", "Meaning"], members.items())
    return [f"### {_TITLES.get(kind, kind.__name__)}", *signature, *paragraphs, *table]


def _members(owner: type) -> dict[str, str]:
    """Those with a docstring; the others are scikit-learn's, and behave as they do there."""
    members = {}
    for name, member in vars(owner).items():
        is_method = inspect.isfunction(member)
        is_member = is_method or isinstance(member, property | cached_property)
        if is_member and member.__doc__ and not name.startswith("_"):
            paragraphs, arguments = _parse(member.__doc__)
            paragraphs += [f"{argument}: {meaning}" for argument, meaning in arguments.items()]
            members[f"`{_call(name, member) if is_method else name}`"] = " ".join(paragraphs)
    return members


def text() -> str:
    public = {name: getattr(gpukm, name) for name in gpukm.__all__}
    functions = {"fit": gpukm.fit} | {n: f for n, f in public.items() if inspect.isfunction(f)}
    classes = [*_TITLES, *filter(inspect.isclass, public.values())]
    estimators = [kind for kind in classes if hasattr(kind, "get_params")]
    models = [kind for kind in classes if issubclass(kind, Model)]
    blocks = ["## Functions"]
    for name, function in functions.items():
        blocks += _function(name, function)
    blocks += [
        "## Methods",
        "Each is a `method` of [`fit`](#fit). Its first metric is its default.",
    ]
    for name, method in METHODS.items():
        blocks += _method(name, method)
    others = [kind for kind in classes if kind not in models + estimators]
    for title, kinds in ("Models", models), ("Other results", others), ("Estimators", estimators):
        blocks.append(f"## {title}")
        for kind in kinds:
            blocks += _class(kind, classes, kind in estimators and kind not in _TITLES)
    blocks += ["## Pictures", *_parse(gpukm.plot.__doc__)[0]]
    for name in gpukm.plot.__all__:
        blocks += _function(f"plot.{name}", getattr(gpukm.plot, name))
    return "\n".join([_HEAD, "\n\n".join(blocks), ""])


if __name__ == "__main__":
    PATH.write_text(text(), "utf-8")
