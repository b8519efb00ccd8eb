"""`gpukm fit`."""

import math
import time
from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.cli import options, output, preprocessing, profile, segments
from gpukm.methods import METHODS
from gpukm.models.sizes import cluster_sizes

_LEAST_IMAGE_SIDE = 8


@click.command()
@segments.option
@click.option("--labels", type=output.TABLE, help="Write each row's cluster (.csv, .tsv, .npy).")
@click.option("--centers", type=output.TABLE, help="Write the centres (.csv, .tsv, .npy).")
@click.option("--model", type=output.FILE, help="Write a model for `gpukm predict`.")
@click.option("--plot", type=output.PICTURE, help="Draw the fit (.png, .svg, .pdf).")
@click.option("--checkpoint", type=output.FILE, help="Keep progress here, and resume from it.")
@profile.flag
@options.as_json
@options.reading
@preprocessing.flags
@options.fitting()
@options.running
def fit(
    table: Path | None,
    labels: Path | None,
    centers: Path | None,
    model: Path | None,
    plot: Path | None,
    wants_profile: bool | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Cluster the rows of FILES, taken one below another."""
    if (centers or plot) and METHODS[rest["method"]].model is not gpukm.Clustering:
        raise click.UsageError(f"--centers and --plot need centres, and {rest['method']} has none")
    profile.check_possible(wants_profile, rest["method"], rest["metric"])
    inputs = options.input_files(rest)
    output.check_distinct(inputs, [table, labels, centers, model, plot, rest["checkpoint"]])
    started, rest = time.perf_counter(), options.fit_arguments(rest)
    segmented = table and segments.Segments(table, rest, None)
    with options.opened(rest) as X:
        if segmented:
            segmented.check_room(X)
        result = gpukm.fit(X, **rest)
        seconds, found = time.perf_counter() - started, np.asarray(result.labels)
        if model:
            result.save(model)
        if labels:
            output.write_table(labels, found, ["label"])
        if centers:
            output.write_table(centers, result.centers, result.columns)
        if segmented:
            segmented.write(result, X, found)
        described = profile.of_fit(result, X, rest["sample_weight"], wants_profile)
        if plot:
            output.write_picture(plot, _overview(result, X, described))
    summary = result._summary()
    sizes = cluster_sizes(found, summary.get("k", 0)).tolist()
    facts = {"rows": len(found), **preprocessing.dropped_count(result, found), **summary}
    profile.report(facts | {"seconds": round(seconds, 3), "sizes": sizes}, described, as_json)


def _overview(result: gpukm.Clustering, X: Any, described: gpukm.Profile | None) -> Any:
    from matplotlib import pyplot

    d, placed = result.centers.shape[1], result.metric != "precomputed"
    images = placed and d >= _LEAST_IMAGE_SIDE**2 and math.isqrt(d) ** 2 == d
    count = 1 + placed + images
    described = None if images else described  # pictures of the centres say more
    figure = pyplot.figure(figsize=(5.5 * count, 9.2 if described else 4.6), layout="constrained")
    upper: Any = figure
    if described:
        upper, lower = figure.subfigures(2, 1, squeeze=False)[:, 0]
        gpukm.plot.profile(described, figure=lower)
    panels = list(upper.subfigures(1, count, squeeze=False)[0])
    if placed:
        gpukm.plot.clusters(result, X, figure=panels.pop(0))
    gpukm.plot.convergence(result, figure=panels.pop(0))
    if images:
        gpukm.plot.centers(result, figure=panels.pop(0))
    return figure
