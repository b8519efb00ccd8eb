"""A model's categorical columns: finding them in new rows, and storing them."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpukm.data.preprocessing.one_hot import laid_out, names_in_x, places_in_x
from gpukm.data.preprocessing.transform import Preprocessing
from gpukm.data.session import Session
from gpukm.models.columns import check_columns
from gpukm.sources.categories import key_of


def holds_features(X: Any, learned: Preprocessing, features: tuple[str, ...]) -> bool:
    """Whether X has indicators already, as the model's centres have."""
    width = len(names_in_x(learned.categorical, features))
    return isinstance(X, np.ndarray) and X.shape[1:] == (len(features),) != (width,)


def read_as_features(session: Session, learned: Preprocessing, features: tuple[str, ...]) -> None:
    """Checks the columns of new rows, and makes the session give the model's indicators."""
    source, names = session.source, names_in_x(learned.categorical, features)
    check_columns(source, len(names), names if learned.has_names else None)
    if source.coded != places_in_x(learned.categorical):
        raise ValueError(f"{source.name} does not have the model's categorical columns")
    session.read_as_one_hot(learned.categorical, features)


def to_header(learned: Preprocessing) -> dict[str, Any]:
    pairs = zip(places_in_x(learned.categorical), learned.categorical, strict=True)
    return {
        "categorical": [
            {"name": column.name, "index": index, "categories": column.categories}
            for index, column in pairs
        ],
        "categorical_weight": learned.categorical_weight,
        "has_names": learned.has_names,
    }


def from_header(header: dict[str, Any], options: Preprocessing) -> Preprocessing:
    """The `options` with the header's categories, which must be those that its `columns` name."""
    names, categories = list(header["columns"]), {}
    for column in header["categorical"]:
        index, shown = column["index"], tuple(column["categories"])
        if not all(isinstance(each, str) for each in (column["name"], *shown)):
            raise ValueError("its categories are not text")
        if not 0 < len(shown) == len(set(map(key_of, shown)) - {""}):
            raise ValueError(f"its categories of {column['name']!r} are not distinct")
        names[index : index + len(shown)], categories[index] = [column["name"]], shown
    categorical, features = laid_out(names, categories)
    is_whole = 0 < len(categorical) == len(header["categorical"])
    if list(features) != header["columns"] or not is_whole or type(header["has_names"]) is not bool:
        raise ValueError("its categories are not those that its columns name")
    return replace(
        options,
        categorical=categorical,
        categorical_weight=header["categorical_weight"],
        has_names=header["has_names"],
    )
