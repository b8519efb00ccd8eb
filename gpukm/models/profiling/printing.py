"""A profile as tables, for a terminal or a notebook."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpukm.models.profile import Profile, Trait

_SHOWN_CLUSTERS, _SHOWN_COLUMNS, _SHOWN_TRAITS = 30, 8, 3
_LONGEST_CATEGORY = 30  # characters, in a table
LONGEST_NAME = 60  # characters, of a column or a category in a sentence


class _Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the heading first
    omissions: str


def as_text(profile: "Profile") -> str:
    """Without the notes."""
    texts = []
    for title, rows, omissions in _tables(profile):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in rows)
        texts.append("\n".join(filter(None, [title, *lines, omissions])))
    return "\n\n".join(texts)


def as_html(profile: "Profile") -> str:
    parts = []
    for title, rows, omissions in _tables(profile):
        head, *body = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(rows)
            for tag in ["td" if index else "th"]
        )
        lines = "".join(f"<tr>{row}</tr>" for row in body)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{lines}</tbody></table>"
        parts += [_paragraph(title), table, _paragraph(omissions)]
    return "".join([*parts, *map(_paragraph, profile.notes)])


def short_number(value: float) -> str:
    """Four digits, but no exponent for an amount such as 52,300."""
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def percent(share: float) -> str:
    """In whole percent, but never 0% for some rows, nor 100% for fewer than all."""
    if 0 < share < 0.0095:
        return f"{share:.1%}" if share >= 0.0005 else "<0.1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def commonest_category(profile: "Profile", cluster: int | None, column: str) -> str:
    """Such as "62% Ideal". It is empty if none of the cluster's rows has one."""
    each = profile.categories[column]
    if (best := each._commonest(cluster)) is None:
        return ""
    return f"{percent(each._of(cluster)[best])} {shortened(each.names[best], _LONGEST_CATEGORY)}"


def listed(names: Sequence[str], most: int) -> str:
    items = [shortened(name, LONGEST_NAME) for name in names[:most]]
    items += [f"{len(names) - most:,} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def shortened(text: str, longest: int) -> str:
    """A name or a cell may also hold line breaks, or codes that a terminal would obey."""
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return printable(text)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _paragraph(text: str) -> str:
    return text and f"<p>{escape(text)}</p>"


def _tables(profile: "Profile") -> list[_Table]:
    tables = [_Table("", _rows(profile, with_sizes=True), _omissions(profile))]
    if (other := profile.described) and other.separations and len(other.sizes):
        title = "Columns that were not fitted:"
        tables.append(_Table(title, _rows(other, with_sizes=False), _omissions(other)))
    return tables


def _rows(profile: "Profile", with_sizes: bool) -> list[list[str]]:
    shown, counted = profile._telling_columns(_SHOWN_COLUMNS), ["size", "share"] * with_sizes
    places = {name: profile.columns.index(name) for name in shown if name not in profile.categories}
    last = "set apart by" + " (standard deviations)" * bool(profile.columns)
    rows = [["cluster", *counted, *map(printable, shown), last * bool(shown)]]
    separator = "; " if profile.categories else ", "
    for cluster, size in enumerate(profile.sizes[:_SHOWN_CLUSTERS]):
        counts = [str(size), f"{profile.shares[cluster]:.1%}"] * with_sizes
        values = [
            short_number(float(profile.centers[cluster, places[name]]))
            if name in places
            else commonest_category(profile, cluster, name)
            for name in shown
        ]
        traits = profile._traits(cluster, _SHOWN_TRAITS)
        traits += [best for best in profile._category_traits(cluster)[:1] if best not in traits]
        apart = separator.join(map(_trait, traits))
        rows.append([str(cluster), *counts, *values, apart])
    if profile.noise and with_sizes:
        share = profile.noise / (profile.noise + profile.sizes.sum())
        rows.append(["noise", str(profile.noise), f"{share:.1%}", *[""] * (len(shown) + 1)])
    return rows


def _trait(trait: "Trait") -> str:
    if trait.category is None:
        return f"{printable(trait.column)} {trait.deviation:+.1f}"
    return (
        f"{printable(trait.column)} {percent(trait.share)} "
        f"{shortened(trait.category, _LONGEST_CATEGORY)}, against {percent(trait.overall)} overall"
    )


def _omissions(profile: "Profile") -> str:
    k, d = len(profile.sizes), len(profile.separations)
    parts = [f"the first {_SHOWN_CLUSTERS} of {k} clusters"] * (k > _SHOWN_CLUSTERS)
    parts += [f"the {_SHOWN_COLUMNS} of {d} columns that differ most"] * (d > _SHOWN_COLUMNS)
    return f"Shown: {', and '.join(parts)}." if parts else ""
