"""Telling a latitude from a longitude by the columns' names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpukm.io.options import ReadOptions
from gpukm.metrics import SPHERES

_LATITUDE = r"lat+itud|^lat(s|[dr]|dd|deg\w*|rad\w*|wgs)?$|breite|широт|[纬緯]度|위도"
_LONGITUDE = (
    r"longt?itud|^(lon|lng|long)(s|[dr]|dd|deg\w*|rad\w*|wgs)?$"
    r"|l(ä|ae)nge|долгот|[经経經]度|경도"
)
# As in "INTPTLAT". Among many columns it would also find "flat" and "salon".
_ENDINGS = {"latitude": "|lat$", "longitude": "|(lon|lng|long)$"}


def is_longitude_first(names: Sequence[str] | None) -> bool:
    """Of two columns. Without names, or with names that say nothing, the latitude is first."""
    if names is None or len(names) != 2:
        return False
    first, second = map(_words, names)
    if first == second:  # a column of pairs: "lon_lat[0]" and "lon_lat[1]"
        return re.search(r"(lon|lng).*lat", "".join(first)) is not None
    # What the names share, as in "long_island_lat", does not tell them apart.
    own = [word for word in first if word not in second], [w for w in second if w not in first]
    kinds = tuple(map(_kind, own))
    if kinds == (None, None) and own not in ((["x"], ["y"]), (["y"], ["x"])):
        kinds = _kind(first), _kind(second)
    if kinds[0] is not None and kinds[0] == kinds[1]:
        raise ValueError(
            f"the haversine metrics take a latitude and a longitude, but {names[0]!r} and "
            f"{names[1]!r} are both named as {kinds[0]}s"
        )
    if kinds == (None, None) and own == (["x"], ["y"]):
        raise ValueError(
            f"on a map, {names[0]!r} would be the longitude, but the haversine metrics take the "
            f"latitude first: if it is {names[1]!r}, put that column first (on the command line, "
            "with --columns); or name them latitude and longitude"
        )
    return kinds[0] == "longitude" or kinds[1] == "latitude"


@dataclass(frozen=True)
class CoordinateColumns(ReadOptions):
    """Reads only the latitude and the longitude of a wider table, if its names leave no doubt."""

    def chosen(self, names: Sequence[str] | None, width: int, file: str) -> list[int]:
        chosen = super().chosen(names, width, file)
        if self.columns or not names:
            return chosen
        every = {place: _kind(_words(names[place]), by_ending=False) for place in chosen}
        kinds = {place: kind for place, kind in every.items() if kind}
        if sorted(kinds.values()) != ["latitude", "longitude"]:
            return chosen
        # The fit refuses categorical columns, and that error says more than one on other text.
        return sorted({*kinds, *self.categorical_places(names, width, file, chosen)})


def read_options_for(metric: object) -> type[ReadOptions]:
    return CoordinateColumns if isinstance(metric, str) and metric in SPHERES else ReadOptions


def _words(name: str) -> list[str]:
    """In lower case: "pickupLat_2" has "pickup" and "lat"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _kind(words: list[str], by_ending: bool = True) -> str | None:
    """The last word that names a coordinate decides."""
    for word in reversed(words):
        for kind, pattern in ("latitude", _LATITUDE), ("longitude", _LONGITUDE):
            if re.search(pattern + _ENDINGS[kind] * by_ending, word):
                return kind
    return None
