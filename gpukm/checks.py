"""Checks of single arguments, with errors that name them."""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not non_negative(name, value):
        raise ValueError(f"{name} must be above 0, not {value}")
    return float(value)


def share(name: str, value: Any) -> float:
    """Above 0, and at most 1."""
    if not 0 < non_negative(name, value) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, not {value}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def byte_count(name: str, value: Any) -> int | None:
    """None, a number of bytes, or a size such as "2GB" (10⁹) or "512MiB" (2²⁰)."""
    if value is None:
        return None
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", value.lower())
        if match is None:
            raise ValueError(
                f"{name} must be a number of bytes or a size like '2GB', not {value!r}"
            )
        value = float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2] or ""]
    return whole_number(name, int(non_negative(name, value)))
