"""`gpukm predict`."""

from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.backends.spans import spans
from gpukm.cli import options, output

_PRINTED_ROWS = 1 << 16


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--labels", type=output.TABLE, help="Write them here (.csv, .tsv, .npy), not to stdout."
)
@options.as_json
@options.reading
@options.running
def predict(model: Path, labels: Path | None, as_json: bool, **rest: Any) -> None:
    """Give each row of FILES its cluster in MODEL. Named columns are found by name."""
    output.check_distinct([model, *rest["files"]], [labels])
    fitted = gpukm.load(model)
    with options.opened(rest, fitted.columns) as X:
        found = np.asarray(fitted.predict(X, **rest))
    facts: dict[str, Any] = {
        "rows": len(found),
        "sizes": output.sizes_of(found, fitted._summary().get("k", 0)),
    }
    if labels:
        output.write_table(labels, found, ["label"])
        output.report(facts, as_json)
    elif as_json:
        output.report(facts | {"labels": found.tolist()}, as_json)
    else:
        for span in spans(len(found), _PRINTED_ROWS):
            click.echo("\n".join(map(str, found[span].tolist())))
