"""The call that fitted a model, which a report shows. It is not saved with the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.io.options import ReadOptions


def spelled(
    options: Mapping[str, Any],
    reading: ReadOptions,
    learned: Preprocessing,
    weights: Any,
    seed: int,
) -> dict[str, str]:
    """The arguments that decide the result, as Python. An array stands there by its name."""
    arguments = {
        **options,
        "columns": list(reading.columns) or None,
        "exclude": list(reading.exclude) or None,
        "categorical": list(reading.categorical) or None,
        "categorical_weight": learned.categorical_weight if learned.categorical else None,
        "missing": None if learned.missing == "error" else learned.missing,
        "sample_weight": weights,
        "random_state": seed,
    }
    texts = {}
    for name, value in arguments.items():
        value = value.item() if isinstance(value, np.generic) else value
        if value is not None:
            is_plain = isinstance(value, str | int | float) or hasattr(reading, name)
            texts[name] = repr(value) if is_plain else name
    return texts
