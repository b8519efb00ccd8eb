"""The command as it was typed, and the notes that it has printed: a report repeats both."""

import os
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

import click

from gpukm.io.shell import quoted
from gpukm.models.model import Model

_SEEDS = 10**6  # few enough to type


@dataclass
class Invocation:
    arguments: list[str]  # after "gpukm"
    warnings: list[str] = field(default_factory=list)
    _lacks_seed: bool = False
    _seed: int | None = None

    def warn(self, message: Any) -> None:
        click.echo(f"Note: {message}", err=True)
        self.warnings.append(without_home(str(message)))

    def fix_seed(self, flags: dict[str, Any]) -> None:
        """A checkpoint keeps a seed of its own, and would refuse another."""
        self._lacks_seed = flags.get("random_state", 0) is None
        if self._lacks_seed and not flags.get("checkpoint"):
            self._seed = flags["random_state"] = secrets.randbelow(_SEEDS)

    def command(self, model: Model) -> str:
        """For this system's shell. It gives this model again."""
        end = self.arguments.index("--") if "--" in self.arguments else len(self.arguments)
        words = self.arguments[:end]
        if self._lacks_seed and self._seed is None:
            assert model._call is not None
            words = [*_without_checkpoint(words), "--seed", model._call["random_state"]]
        elif self._lacks_seed:
            words = [*words, "--seed", str(self._seed)]
        return " ".join(["gpukm", *map(_quoted, words + self.arguments[end:])])


def current() -> Invocation:
    return click.get_current_context().meta[__name__]


def begin(context: click.Context, arguments: list[str]) -> None:
    context.meta[__name__] = Invocation(list(arguments))


def without_home(text: str) -> str:
    """The shell has spelled out the user's folder, whose name a reader need not learn."""
    home = os.path.expanduser("~").rstrip(os.sep)
    return re.sub(rf"(?<![^\s'\"(=]){re.escape(home + os.sep)}", "~/", text) if home else text


def _quoted(word: str) -> str:
    if os.path.isabs(word) and (short := without_home(word)).startswith("~/"):
        return "~/" + quoted(short[2:])
    return quoted(word)


def _without_checkpoint(words: list[str]) -> list[str]:
    pairs = zip(["", *words], words, strict=False)
    return [
        word for before, word in pairs if "--checkpoint" not in (before, word.partition("=")[0])
    ]
