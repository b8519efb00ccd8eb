"""How to read a file, where it does not say so itself."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    array: str | None = None  # of an .npz file
    columns: tuple[str, ...] = ()  # each a name, a number from 1, or a range such as 2-5
    exclude: tuple[str, ...] = ()
    known_columns: tuple[str, ...] = ()  # a model's; used if the file has them, and none are chosen
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"

    def chosen(self, names: Sequence[str] | None, width: int, file: str) -> list[int]:
        """The indices of the columns to read."""

        def places(wanted: Sequence[str]) -> list[int]:
            return [place for item in wanted for place in _places(item, names or (), width, file)]

        wanted = self.columns
        if not (wanted or self.exclude):
            known = set(self.known_columns)
            wanted = self.known_columns if known and known <= set(names or ()) else ()
        left_out = set(places(self.exclude))
        chosen = [place for place in (places(wanted) or range(width)) if place not in left_out]
        if not chosen:
            raise ValueError(f"no column of {file} is left")
        return list(dict.fromkeys(chosen))


def _places(item: str, names: Sequence[str], width: int, file: str) -> Sequence[int]:
    if item in names:
        if names.count(item) > 1:
            raise ValueError(f"{file} has several columns named {item!r}: choose by number")
        return [names.index(item)]
    if "," in item:
        return [
            place for one in item.split(",") for place in _places(one.strip(), names, width, file)
        ]
    first, _, last = item.partition("-")
    last = last or first
    if first.isdecimal() and last.isdecimal() and 1 <= int(first) <= int(last) <= width:
        return range(int(first) - 1, int(last))
    listed = f": {', '.join(names[:20])}{', ...' * (width > 20)}" if names else ""
    raise ValueError(f"{file} has no column {item!r}; it has {width}, counted from 1{listed}")
