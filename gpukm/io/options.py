"""How to read a file, where it does not say so itself."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self

from gpukm.io.shell import quoted

# A name, a number from 1 or a range such as 2-5, as text; or in Python an int, an index from 0.
Item = str | int


@dataclass(frozen=True)
class ReadOptions:
    array: str | None = None  # of an .npz file
    columns: tuple[Item, ...] = ()
    exclude: tuple[Item, ...] = ()
    categorical: tuple[Item, ...] = ()
    describe: tuple[Item, ...] = ()  # left out too, and read for the profile
    known_columns: tuple[str, ...] = ()  # a model's, which show where the header is
    known_categorical: tuple[int, ...] = ()  # indices among a model's columns, named or not
    for_model: bool = False  # the rows are for a fitted model, even if it knows none of those
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None  # of a workbook
    skip_rows: int = 0  # lines at the top, blank ones included
    skip_footer: int = 0  # lines at the end that hold anything
    na_values: tuple[str, ...] = ()  # more ways to write a missing value
    na_categories: tuple[str, ...] = ()  # words such as NA that are categories, and not missing
    totals: str | None = None  # "drop" or "keep", for the rows that look like totals

    @classmethod
    def of_arguments(cls, **arguments: Any) -> Self:
        """From Python's `columns`, `exclude` and `categorical`: each None, an item or several."""
        given: dict[str, Any] = {name: _items(name, value) for name, value in arguments.items()}
        if arguments.get("columns") is not None and not given["columns"]:
            raise ValueError("columns is empty: name at least one, or omit it")
        return cls(**given)

    def overridden(self, other: "ReadOptions") -> Self:
        """With those of the other's options that are not at their defaults."""
        given = {each.name: getattr(other, each.name) for each in fields(other)}
        changed = {name: value for name, value in given.items() if value != getattr(PLAIN, name)}
        return replace(self, **changed)

    @property
    def has_categories(self) -> bool:
        return bool(self.categorical or self.known_categorical)

    @property
    def may_add_categories(self) -> bool:
        """A model's categorical columns are settled."""
        return not (self.for_model or self.known_columns or self.known_categorical)

    @property
    def all_numbers(self) -> Self:
        """For all the columns of an array."""
        return replace(
            self, columns=(), exclude=(), describe=(), categorical=(), known_categorical=()
        )

    def chosen(self, names: Sequence[str] | None, width: int, file: str) -> list[int]:
        """The indices of the columns to read."""
        columns = _Columns(names or (), width, file)
        left_out = set(columns.places(self.exclude + self.describe))
        wanted = columns.places(self.columns + self.categorical) if self.columns else range(width)
        chosen = [place for place in wanted if place not in left_out]
        if not chosen:
            raise ValueError(f"no column of {file} is left")
        return list(dict.fromkeys(chosen))

    def categorical_places(
        self, names: Sequence[str] | None, width: int, file: str, chosen: Sequence[int]
    ) -> set[int]:
        """Those of the `chosen` columns that hold categories."""
        columns = _Columns(names or (), width, file)
        places = set(columns.places(self.categorical))
        for how, items in ("excluded", self.exclude), ("described", self.describe):
            if both := places.intersection(columns.places(items)):
                raise ValueError(
                    f"column {columns.item(min(both))!r} of {file} is both categorical and {how}"
                )
        for index in self.known_categorical:
            name = self.known_columns[index] if self.known_columns else None
            if name is not None and columns.names.count(name) == 1:
                places.add(columns.named(name))
            else:
                places.update(chosen[index : index + 1])
        return places.intersection(chosen)

    def categorical_names(self) -> set[str]:
        """Words that a header may be known by."""
        known = {self.known_columns[at] for at in self.known_categorical if self.known_columns}
        names = names_among(self.categorical)
        return known | names | names_among(end for name in names for end in name.split("-") if end)

    def finds_known(self, names: Sequence[str] | None) -> bool:
        """Whether the columns to read are the model's, found by name."""
        known = set(self.known_columns)
        return bool(known) and known <= set(names or ()) and not (self.columns or self.exclude)

    def excluding(self, places: Sequence[int], names: Sequence[str] | None, width: int) -> str:
        """Flags for a shell that leave out these columns, and those that are left out already."""
        return _Columns(names or (), width, "").flags("--exclude", self.exclude, places)

    def categorizing(self, places: Sequence[int], names: Sequence[str] | None, width: int) -> str:
        """The same for --categorical."""
        return _Columns(names or (), width, "").flags("--categorical", self.categorical, places)


PLAIN = ReadOptions()


def names_among(items: Iterable[Item]) -> set[str]:
    """The words in these items that are not numbers, and so may be names."""
    texts = (item for item in items if isinstance(item, str))
    words = {word.strip() for item in texts for word in (item, *item.split(","))}
    return {word for word in words if not word.isdecimal()}


def _items(name: str, value: Any) -> tuple[Item, ...]:
    if value is None:
        return ()
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | Integral):
            raise TypeError(f"{name} takes columns' names, or their indices from 0, not {item!r}")
    return tuple(str(item) if isinstance(item, str) else int(item) for item in items)


@dataclass(frozen=True)
class _Columns:
    """Finds the columns that items mean. A prefix, name: or place:, says what a number is."""

    names: Sequence[str]
    width: int
    file: str

    def places(self, items: Sequence[Item]) -> list[int]:
        return [place for item in items for place in self._places(item)]

    def flags(self, flag: str, given: Sequence[Item], more: Sequence[int]) -> str:
        items = [self.item(place) for place in sorted({*self.places(given), *more})]
        if (joined := ",".join(items)) not in self.names:
            items = [joined]
        return " ".join(f"{flag} {quoted(item)}" for item in items)

    def named(self, name: str) -> int:
        if self.names.count(name) > 1:
            raise ValueError(f"{self.file} has several columns named {name!r}: choose by number")
        return self.names.index(name)

    def item(self, place: int) -> str:
        """The plainest item that means this column, and can stand in a list."""
        name = self.names[place] if self.names else ""
        plain = name and name == name.strip() and name.isprintable() and "," not in name
        if plain and self.names.count(name) == 1 and not self._by_place(name):
            return name
        return f"place:{place + 1}" if str(place + 1) in self.names else str(place + 1)

    def _places(self, item: Item) -> Sequence[int]:
        if isinstance(item, int):
            if not -self.width <= item < self.width:
                raise ValueError(
                    f"{self.file} has no column {item}; it has {self.width}, counted from 0"
                )
            return [item % self.width]
        if item not in self.names and "," in item:
            return self.places([one.strip() for one in item.split(",")])
        prefix, colon, rest = item.partition(":")
        if item not in self.names and colon and prefix in ("name", "place"):
            found = self._by_name(rest) if prefix == "name" else self._by_place(rest)
        else:
            by_name, by_place = self._by_name(item), self._by_place(item)
            if by_name and by_place and by_name != by_place:
                raise ValueError(
                    f"in {self.file}, {item} is both a name and a place counted from 1: "
                    f"say which, as name:{item} or place:{item}"
                )
            found = by_name or by_place or self._in_any_case(item)
        if not found:
            listed = f": {', '.join(self.names[:20])}{', ...' * (self.width > 20)}"
            raise ValueError(
                f"{self.file} has no column {item!r}; it has {self.width}, counted from 1"
                + listed * bool(self.names)
            )
        return found

    def _by_name(self, item: str) -> range:
        first, _, last = (item, "", item) if item in self.names else item.partition("-")
        if first not in self.names or last not in self.names:
            return range(0)
        return range(self.named(first), self.named(last) + 1)

    def _in_any_case(self, item: str) -> range:
        places = [place for place, name in enumerate(self.names) if name.lower() == item.lower()]
        return range(places[0], places[0] + 1) if len(places) == 1 else range(0)

    def _by_place(self, item: str) -> range:
        first, _, last = item.partition("-")
        last = last or first
        if first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= self.width:
            return range(int(first) - 1, int(last))
        return range(0)
