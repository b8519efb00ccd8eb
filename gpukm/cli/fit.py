"""`gpukm fit`."""

import time
from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.cli import options, output, preprocessing, profile, segments
from gpukm.cli.sections import CommandWithSections
from gpukm.methods import METHODS
from gpukm.metrics import OF_PAIRS
from gpukm.models.sizes import cluster_sizes


@click.command(cls=CommandWithSections)
@segments.flags
@click.option("--labels", type=output.TABLE, help="Write each row's cluster (.csv, .tsv, .npy).")
@click.option(
    "--centers", type=output.TABLE, help="Write the centres, or the means (.csv, .tsv, .npy)."
)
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
    page: Path | None,
    labels: Path | None,
    centers: Path | None,
    model: Path | None,
    plot: Path | None,
    wants_profile: bool | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Cluster the rows of FILES, taken one below another."""
    has_centers = METHODS[rest["method"]].model is gpukm.Clustering
    if centers and (pairs := OF_PAIRS.get(rest["metric"])) and not has_centers:
        raise click.UsageError(f"--centers writes means, and {pairs} have none")
    profile.check_possible(wants_profile, rest)
    inputs = options.input_files(rest)
    output.check_distinct(inputs, [table, page, labels, centers, model, plot, rest["checkpoint"]])
    started, rest = time.perf_counter(), options.fit_arguments(rest)
    options.check_method(rest)
    outputs = segments.Outputs(table, page, rest, None)
    with options.opened(rest) as X:
        outputs.prepare(X)
        result = gpukm.fit(X, **rest)
        seconds, found = time.perf_counter() - started, np.asarray(result.labels)
        if model:
            result.save(model)
        if labels:
            output.write_table(labels, found, ["label"])
        if centers:
            values = result._centers_or_means(X, rest["sample_weight"])
            output.write_table(centers, values, result.columns)
        outputs.write(findings := outputs.findings(result, found, rest))
        described = profile.shown(findings, wants_profile)
        if plot:
            from gpukm.plot.overview import overview

            output.write_picture(plot, overview(result, X, described))
        unlabelled = preprocessing.unlabelled_counts(result, X, found)
    sizes = cluster_sizes(found, result._n_clusters).tolist()
    facts = {"rows": len(found), **unlabelled, **result._summary(), "k": len(sizes)}
    profile.report(facts | {"seconds": round(seconds, 3), "sizes": sizes}, described, as_json)
