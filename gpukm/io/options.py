"""How to read a file, where it does not say so itself."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    array: str | None = None  # of an .npz file
    columns: tuple[str, ...] = ()  # each a name, a number from 1, or a range such as 2-5
    exclude: tuple[str, ...] = ()
    known_columns: tuple[str, ...] = ()  # a model's, which show where the header is
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None  # of a workbook
    skip_rows: int = 0  # lines at the top, blank ones included
    skip_footer: int = 0  # lines at the end that hold anything
    na_values: tuple[str, ...] = ()  # more ways to write a missing value
    totals: str | None = None  # "drop" or "keep", for the rows that look like totals

    def chosen(self, names: Sequence[str] | None, width: int, file: str) -> list[int]:
        """The indices of the columns to read."""
        columns = _Columns(names or (), width, file)
        left_out = set(columns.places(self.exclude))
        wanted = columns.places(self.columns) or range(width)
        chosen = [place for place in wanted if place not in left_out]
        if not chosen:
            raise ValueError(f"no column of {file} is left")
        return list(dict.fromkeys(chosen))

    def finds_known(self, names: Sequence[str] | None) -> bool:
        """Whether the columns to read are the model's, found by name."""
        known = set(self.known_columns)
        return bool(known) and known <= set(names or ()) and not (self.columns or self.exclude)

    def excluding(self, places: Sequence[int], names: Sequence[str] | None, width: int) -> str:
        """Flags for a shell that leave out these columns, and those that are left out already."""
        columns = _Columns(names or (), width, "")
        items = [columns.item(place) for place in sorted({*columns.places(self.exclude), *places})]
        if (joined := ",".join(items)) not in columns.names:
            items = [joined]
        return " ".join(f"--exclude {shlex.quote(item)}" for item in items)


@dataclass(frozen=True)
class _Columns:
    """The items of --columns and --exclude. A prefix, name: or place:, says what a number is."""

    names: Sequence[str]
    width: int
    file: str

    def places(self, items: Sequence[str]) -> list[int]:
        return [place for item in items for place in self._places(item)]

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

    def _places(self, item: str) -> Sequence[int]:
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
