"""Declaring a method's option once, with its type, default, help and check."""

from collections.abc import Callable, Collection
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from gpukm import checks

Check = Callable[[str, Any], Any]  # takes the option's name and value, and returns the value

_USUAL_CHECKS: dict[Any, Check] = {
    int: checks.whole_number,
    float: checks.non_negative,
    bool: checks.flag,
}


def option(
    help: str, *, default: Any = MISSING, check: Check | None = None, choices: Collection[str] = ()
) -> Any:
    """A field of a method's dataclass. Without a default, users must give it.

    The field's type decides the usual check: an `int` is at least 1, a `float` is finite and not
    negative, and a `Literal` is one of its values. `check` replaces that. The type `Any` stands
    for an array, or one of the names in `choices`; the method checks the array.
    """
    return field(default=default, metadata={"help": help, "check": check, "choices": choices})


@dataclass(frozen=True)
class Option:
    name: str
    help: str
    default: Any  # MISSING if the option is required
    type: Any  # int, float, bool, str, or Any for an array
    choices: tuple[str, ...]
    check: Check | None

    @property
    def required(self) -> bool:
        return self.default is MISSING

    def checked(self, value: Any) -> Any:
        if self.check is not None:
            return self.check(self.name, value)
        if self.choices and (self.type is str or isinstance(value, str)):
            checks.one_of(self.name, value, self.choices)
        return value


def _options_of(method: type) -> dict[str, Option]:
    """The fields of a method that were declared with `option`, by name."""
    hints, options = get_type_hints(method), {}
    for each in fields(method):
        if "help" not in each.metadata:
            continue
        kind, choices = hints[each.name], tuple(each.metadata["choices"])
        if get_origin(kind) in (Union, UnionType):
            (kind,) = set(get_args(kind)) - {NoneType}
        if get_origin(kind) is Literal:
            kind, choices = str, get_args(kind)
        check = each.metadata["check"] or _USUAL_CHECKS.get(kind)
        help = each.metadata["help"]
        options[each.name] = Option(each.name, help, each.default, kind, choices, check)
    return options


options_of: Callable[[type], dict[str, Option]] = cache(_options_of)
