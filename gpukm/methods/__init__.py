"""The algorithms, one a file. To add one, write its dataclass and name it here."""

from dataclasses import fields
from typing import Any

from gpukm import checks
from gpukm.methods.lloyd import Lloyd
from gpukm.methods.problem import Method
from gpukm.methods.project import Project
from gpukm.methods.sparsify import Sparsify

METHODS: dict[str, Any] = {"lloyd": Lloyd, "project": Project, "sparsify": Sparsify}


def configure(name: str, **options: Any) -> Method:
    """The method with the options that are not None."""
    checks.one_of("method", name, METHODS)
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        owners = [other for other, method in METHODS.items() if option in _options(method)]
        if name not in owners:
            raise ValueError(
                f"{option} is an option of method {' or '.join(map(repr, owners))}, not of {name!r}"
            )
    method: Method = METHODS[name](**given)
    return method


def _options(method: Any) -> set[str]:
    return {field.name for field in fields(method)}
