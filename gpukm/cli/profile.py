"""The profile of the clusters in a command's report."""

from collections.abc import Mapping
from typing import Any

import click

from gpukm.cli import output
from gpukm.metrics import OF_PAIRS
from gpukm.models.model import Model
from gpukm.models.profile import Profile

_MOST_VALUES = 10_000  # of the centres; more would swamp a report that did not ask for them

flag = click.option(
    "--profile/--no-profile",
    "wants_profile",
    default=None,
    help=f"Describe each cluster. By default, if the centres hold up to {_MOST_VALUES:,} values.",
)


def check_possible(wanted: bool | None, metric: str | None) -> None:
    if wanted and metric in OF_PAIRS:
        raise click.UsageError(f"--profile needs the rows' own columns, not {OF_PAIRS[metric]}")


def of_fit(model: Model, X: Any, sample_weight: Any, wanted: bool | None) -> Profile | None:
    if model.metric in OF_PAIRS:
        return None
    if wanted is None:
        wanted = model._n_clusters * (model._n_columns or 1) <= _MOST_VALUES
    return model.profile(X, sample_weight) if wanted else None


def report(facts: Mapping[str, Any], profile: Profile | None, as_json: bool) -> None:
    if profile is not None and as_json:
        facts = {**facts, "profile": profile.to_records()}
    output.report(facts, as_json)
    if profile is not None and not as_json:
        click.echo(f"\n{profile._text()}")
    if profile is not None and profile.note:
        click.echo(f"Note: {profile.note}", err=True)
