"""Categorical columns as features: each category gets an *indicator*, 1 in its rows and else 0."""

from typing import NamedTuple


class CategoricalColumn(NamedTuple):
    name: str
    categories: tuple[str, ...]  # as they are shown
    start: int  # the first of its indicators, among the features

    @property
    def features(self) -> slice:
        """Its indicators' places among the model's `columns`, in the order of `categories`."""
        return slice(self.start, self.start + len(self.categories))
