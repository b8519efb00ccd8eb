"""`--help` in sections, for the commands with many flags."""

import click

from gpukm.methods import METHODS
from gpukm.options import all_options

_RESULTS, _SHARED = "Results", "Options of several methods"
# By title, the names of a section's parameters. A method's own options have their family's.
_SECTIONS = {
    "Clusters": "k ks method metric criterion silhouette_size random_state weights",
    "Columns": "columns exclude categorical categorical_weight describe scale missing",
    _RESULTS: "",  # and any flag that is not listed
    "Reading files": "array sheet header skip_rows skip_footer totals na_values na_categories "
    "delimiter decimal encoding",
    "Running": "backend memory_limit scheduler checkpoint progress help",
    _SHARED: "",
}
_FAMILIES = {
    "clustering": "k-means and its relatives",
    "dbscan": "Density methods",
    "hdbscan": "Density methods",
    "hierarchy": "Hierarchies",
    "leiden": "Leiden and spectral clustering",
    "spectral": "Leiden and spectral clustering",
    "mixture": "Mixtures",
}


class CommandWithSections(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records: dict[str, list[tuple[str, str]]] = {title: [] for title in _SECTIONS}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                name = "help" if "--help" in parameter.opts else parameter.name
                records.setdefault(_title(name or ""), []).append(record)
        for title in filter(records.get, records):
            with formatter.section(title):
                formatter.write_dl(records[title])


def _title(name: str) -> str:
    for title, names in _SECTIONS.items():
        if name in names.split():
            return title
    owners = all_options().get(name, ())
    families = {_FAMILIES.get(METHODS[owner].model._kind, owner) for owner in owners}
    return _SHARED if len(families) > 1 else next(iter(families), _RESULTS)
