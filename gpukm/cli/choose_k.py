"""`gpukm choose-k`."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.choice.criteria import CRITERIA, MIXTURE_CRITERIA
from gpukm.cli import options, output, preprocessing, profile, segments
from gpukm.cli.sections import CommandWithSections


def _counts(context: click.Context, parameter: click.Parameter, text: str) -> Iterator[int]:
    matches = [re.fullmatch(r"\s*(\d{1,7})(?:-(\d{1,7}))?\s*", part) for part in text.split(",")]
    spans = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]
    if len(spans) < len(matches) or not all(spans):
        raise click.BadParameter("give numbers and rising ranges, such as 2-20 or 5,10,20")
    return chain.from_iterable(spans)  # not a list, which a typing error could make huge


@click.command("choose-k", cls=CommandWithSections)
@click.option(
    "-k",
    "--clusters",
    "ks",
    default="2-10",
    show_default=True,
    callback=_counts,
    help="The numbers to try.",
)
@click.option(
    "--criterion",
    type=click.Choice(CRITERIA),
    help="By default silhouette, or bic for a mixture. bic and aic imply --method mixture.",
)
@click.option("--silhouette-size", type=int, default=5000, show_default=True)
@segments.flags
@click.option("--model", type=output.FILE, help="Write the best k's model.")
@click.option("--plot", type=output.PICTURE, help="Draw the curves (.png, .svg, .pdf).")
@click.option(
    "--improve/--no-improve", default=None, help="Search for better optima; on by default."
)
@profile.flag
@options.as_json
@options.reading
@preprocessing.flags
@options.fitting("k", "improve")
@options.running
def choose_k(
    ks: Iterator[int],
    table: Path | None,
    page: Path | None,
    model: Path | None,
    plot: Path | None,
    wants_profile: bool | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Fit several numbers of clusters to FILES, and score them."""
    output.check_distinct(options.input_files(rest), [table, page, model, plot])
    source = click.get_current_context().get_parameter_source("method")
    if rest["criterion"] in MIXTURE_CRITERIA and source is click.core.ParameterSource.DEFAULT:
        rest["method"] = "mixture"
    rest = options.fit_arguments(rest)
    outputs = segments.Outputs(table, page, rest, None)
    with options.opened(rest) as X:
        outputs.prepare(X)
        found = gpukm.choose_k(X, ks, **rest)
        best = found.fits[found.best_k]
        if model:
            best.save(model)
        outputs.write(findings := outputs.findings(best, np.asarray(best.labels), rest))
        described = profile.shown(findings, wants_profile)
        dropped = preprocessing.unlabelled_counts(best, X, findings.labels)
    if plot:
        output.write_picture(plot, gpukm.plot.choice(found))
    names = list(found._scores())
    scores = [{"k": k} | {name: getattr(found, name)[k] for name in names} for k in found.fits]
    facts = {"best_k": found.best_k, "elbow": found.elbow, **dropped}
    if as_json:
        profile.report(facts | {"scores": scores}, described, as_json)
        return
    click.echo(f"{'k':>6}" + "".join(f"{name:>20}" for name in names))
    for line in scores:
        click.echo(f"{line['k']:>6}" + "".join(f"{line[name]:>20.6g}" for name in names))
    profile.report(facts, described, as_json)
