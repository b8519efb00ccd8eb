"""The profile of the clusters that a command prints."""

from collections.abc import Mapping
from typing import Any

import click

from gpukm.cli import output
from gpukm.metrics import OF_PAIRS
from gpukm.models.profile import Profile
from gpukm.models.profiling import printing
from gpukm.report.findings import Findings

_MOST_VALUES = 10_000  # of the centres; more would swamp a report that did not ask for them

flag = click.option(
    "--profile/--no-profile",
    "wants_profile",
    default=None,
    help=f"Describe each cluster. By default, if the centres hold up to {_MOST_VALUES:,} values.",
)


def check_possible(wanted: bool | None, flags: Mapping[str, Any]) -> None:
    if wanted and (pairs := OF_PAIRS.get(flags["metric"])) and not flags["describe"]:
        raise click.UsageError(f"--profile needs the rows' own columns, not {pairs}")


def shown(findings: Findings, wanted: bool | None) -> Profile | None:
    """The profile that the command prints."""
    model = findings.model
    if wanted is None:
        is_small = model._n_clusters * (model._n_columns or 1) <= _MOST_VALUES
        has_columns = model.metric not in OF_PAIRS and not findings.are_new
        wanted = findings.describe is not None or (is_small and has_columns)
    return findings.profile if wanted else None


def report(facts: Mapping[str, Any], profile: Profile | None, as_json: bool) -> None:
    if profile is not None and as_json:
        facts = {**facts, "profile": profile.to_records()}
    output.report(facts, as_json)
    if profile is not None and not as_json:
        click.echo(f"\n{printing.as_text(profile)}")
    for note in () if profile is None else profile.notes:
        click.echo(f"Note: {note}", err=True)
