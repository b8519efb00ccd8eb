"""`gpukm predict`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.backends.spans import spans
from gpukm.cli import options, output, preprocessing, profile, segments
from gpukm.cli.sections import CommandWithSections
from gpukm.data.preprocessing.one_hot import places_in_x
from gpukm.models.model import Model
from gpukm.models.sizes import cluster_sizes

_PRINTED_VALUES = 1 << 16


@click.command(cls=CommandWithSections)
@click.argument("model", type=click.Path(path_type=Path))
@segments.flags
@click.option(
    "--labels", type=output.TABLE, help="Write them here (.csv, .tsv, .npy), not to stdout."
)
@click.option(
    "--nearest",
    type=click.IntRange(1),
    metavar="COUNT",
    help="Give each row its COUNT nearest centres, the nearest first.",
)
@click.option("--distances", type=output.TABLE, help="Write the distances to those centres here.")
@click.option(
    "-k",
    "--clusters",
    "k",
    type=int,
    help="Cut a hierarchy or a graph into so many clusters first.",
)
@click.option("--resolution", type=float, help="Find Leiden's communities at this one first.")
@click.option("--distance-threshold", type=float, help="Cut a hierarchy below this height first.")
@options.as_json
@options.reading
@options.running
def predict(
    model: Path,
    table: Path | None,
    page: Path | None,
    labels: Path | None,
    nearest: int | None,
    distances: Path | None,
    k: int | None,
    resolution: float | None,
    distance_threshold: float | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Give each row of FILES its cluster in MODEL. Named columns are found by name."""
    output.check_distinct([model, *rest["files"]], [table, page, labels, distances])
    fitted = _cut(gpukm.load(model), k, resolution, distance_threshold)
    rest |= {"for_model": True, "known_categorical": places_in_x(fitted._categorical)}
    outputs = segments.Outputs(table, page, rest, fitted._given_columns)
    with options.opened(rest, fitted._given_columns) as X:
        outputs.prepare(X)
        if not (nearest or distances):
            tables = {"label": np.asarray(fitted.predict(X, **rest))}
        elif isinstance(fitted, gpukm.Clustering):
            how_far, found = map(np.asarray, fitted.nearest(X, nearest or 1, **rest))
            tables = {"label": found, "distance": how_far}
            tables = tables if nearest else {name: each[:, 0] for name, each in tables.items()}
        else:
            raise click.UsageError(f"a model of method {fitted.method!r} has no centres")
        preprocessing.note_unseen(fitted, X)
        by_row = tables["label"].reshape(len(tables["label"]), -1)
        findings = outputs.findings(fitted, by_row[:, 0], rest, are_new=True)
        if outputs.segments and nearest:
            outputs.segments.write_nearest(findings, tables["label"], tables["distance"])
            outputs.write_page(findings)
        else:
            outputs.write(findings)
        described = profile.shown(findings, None)
        unlabelled = {}
        if fitted._has_noise:
            unlabelled = preprocessing.unlabelled_counts(fitted, X, tables["label"], **rest)
    facts: dict[str, Any] = {
        "rows": len(by_row),
        **unlabelled,
        "sizes": cluster_sizes(by_row[:, 0], fitted._n_clusters).tolist(),
    }
    for name, path in [("label", labels), ("distance", distances)]:
        if path:
            names = [f"{name}_{rank + 1}" for rank in range(nearest)] if nearest else [name]
            output.write_table(path, tables.pop(name), names)
    if labels or table or page or described:
        profile.report(facts, described, as_json)
    elif as_json:
        output.report(facts | {f"{name}s": each.tolist() for name, each in tables.items()}, as_json)
    else:
        for span in spans(len(by_row), 1 + _PRINTED_VALUES // by_row.shape[1]):
            click.echo("\n".join(map(",".join, by_row[span].astype(str).tolist())))


def _cut(model: Model, k: int | None, resolution: float | None, height: float | None) -> Model:
    """The model with other clusters, if a flag asks for them."""
    if resolution is not None and not isinstance(model, gpukm.Communities):
        raise click.UsageError(f"a model of method {model.method!r} has no resolution")
    if k is None and resolution is None and height is None:
        return model
    if isinstance(model, gpukm.Hierarchy):
        return model.cut(k, distance_threshold=height)
    if isinstance(model, gpukm.Communities) and height is None:
        return model.select(k, resolution=resolution)
    if isinstance(model, gpukm.SpectralPartition) and k is not None and height is None:
        return model.select(k)
    raise click.UsageError(f"a model of method {model.method!r} has no tree to cut")
