"""`fit`'s options, as they follow from the table of methods: their checks and their help."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from gpukm import checks
from gpukm.methods import METHODS
from gpukm.methods.method import Method
from gpukm.methods.option import Option, options_of
from gpukm.metrics import METRICS

Function = TypeVar("Function", bound=Callable[..., Any])

DEFAULT_METHOD = "lloyd"
# Under this name an estimator gives `fit` checked values for fields that are not options.
PRIVATE = "_fields"
_GENERAL = (  # `fit`'s own arguments
    *("method", "metric", "scale", "missing", "sample_weight", "random_state", "backend"),
    *("memory_limit", "progress", "callback", "checkpoint"),
    *("columns", "exclude", "categorical", "categorical_weight"),
)


def configure(name: str, metric: str | None, options: Mapping[str, Any]) -> Method:
    """The method of this name, with its options checked."""
    checks.one_of("method", name, METHODS)
    known, given = options_of(METHODS[name]), {}
    for option, value in options.items():
        if option == PRIVATE:
            continue
        if option not in known:
            check_unused(option, value, name)
        elif value is not None or _default_in_fit(option) is not None:
            given[option] = known[option].checked(value)
    for each in known.values():
        if each.required and each.name not in given:
            meaning = each.help[0].lower() + each.help[1:]
            raise TypeError(f"method {name!r} needs the option {each.name}: {meaning}")
    return METHODS[name](metric=checked_metric(name, metric), **given | options.get(PRIVATE, {}))


def _default_in_fit(name: str) -> Any:
    """That of the default method. For other options it is None, which stands for the method's."""
    option = options_of(METHODS[DEFAULT_METHOD]).get(name)
    return None if option is None or option.required else option.default


def check_unused(option: str, value: Any, name: str) -> None:
    owners = methods_that(lambda method: option in options_of(method))
    if not owners:
        hint = checks.hint(option, [*options_of(METHODS[name]), *_GENERAL])
        raise TypeError(f"no method has the option {option!r}{hint}")
    if value is not None and option == "k":
        raise ValueError(f"method {name!r} takes no k: omit it, as the method decides the clusters")
    if value is not None:
        raise ValueError(f"{option} is an option of method {owners}, not of {name!r}")


def checked_metric(name: str, metric: str | None) -> str:
    metrics = METHODS[name].metrics
    if metric is None:
        return metrics[0]
    checks.one_of("metric", metric, METRICS)
    if metric not in metrics:
        owners = methods_that(lambda method: metric in method.metrics)
        raise ValueError(f"metric {metric!r} is for method {owners}, not for {name!r}")
    return metric


def methods_that(test: Callable[[type[Method]], bool]) -> str:
    """Their names, for an error message."""
    return " or ".join(repr(name) for name, method in METHODS.items() if test(method))


def all_options() -> dict[str, dict[str, Option]]:
    """For each option's name, what it means to each method that has it."""
    table: dict[str, dict[str, Option]] = {}
    for name, method in METHODS.items():
        for option in options_of(method).values():
            table.setdefault(option.name, {})[name] = option
    return table


def option_choices(meanings: Mapping[str, Option]) -> list[str]:
    return list(dict.fromkeys(choice for each in meanings.values() for choice in each.choices))


def option_help(meanings: Mapping[str, Option]) -> str:
    """Each meaning of an option, after the methods that give it that meaning unless all do."""
    owners: dict[str, list[str]] = {}
    for method, option in meanings.items():
        unsaid = option.required or option.default is None or option.default is False
        text = option.help if unsaid else f"{option.help} Default: {option.default}."
        owners.setdefault(text, []).append(method)
    return " ".join(
        text if len(methods) == len(METHODS) else f"({', '.join(methods)}) {text}"
        for text, methods in owners.items()
    )


def with_options(fit: Function) -> Function:
    """Spells out `**options` in the signature and the docstring that `help(fit)` shows."""
    signature = inspect.signature(fit)
    arguments = {
        name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD
    }
    for name, meanings in all_options().items():
        default = _default_in_fit(name)
        argument = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=_type(meanings)
        )
        arguments.setdefault(name, argument)
    fit.__signature__ = signature.replace(parameters=list(arguments.values()))  # type: ignore[attr-defined]
    if fit.__doc__:  # Python's -OO strips docstrings
        fit.__doc__ = inspect.cleandoc(fit.__doc__) + methods_help(METHODS)
    return fit


def methods_help(methods: Mapping[str, type[Method]]) -> str:
    """The end of `fit`'s docstring: these methods, and their options."""
    summaries = [
        f"{name}: {_first_line(method)} Metrics: {', '.join(method.metrics)}."
        for name, method in methods.items()
    ]
    lines = []
    for name, meanings in all_options().items():
        if own := {method: meanings[method] for method in methods if method in meanings}:
            choices = f" Choices: {', '.join(names)}." if (names := option_choices(own)) else ""
            lines.append(f"{name}: {option_help(own)}{choices}")
    title = "Methods, each with its default metric first"
    return _section(title, summaries) + _section("Options", lines)


def _type(meanings: Mapping[str, Option]) -> Any:
    """The union of the option's types, and None."""
    union: Any = None
    literal: Any = Literal
    for option in meanings.values():
        if option.type is Any:
            return Any
        union = (literal[option.choices] if option.choices else option.type) | union
    return union


def _first_line(method: type[Method]) -> str:
    return (method.__doc__ or "").partition("\n")[0]


def _section(title: str, lines: list[str]) -> str:
    wrapper = textwrap.TextWrapper(96, initial_indent=" " * 4, subsequent_indent=" " * 8)
    return f"\n\n{title}:\n" + "\n".join(map(wrapper.fill, lines))
