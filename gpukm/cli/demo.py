"""`gpukm demo`."""

import time
from pathlib import Path
from typing import Any

import click
import numpy as np

import gpukm
from gpukm.cli import options, output
from gpukm.methods import METHODS


@click.command()
@click.option("--backend", default="auto", help="auto, numpy, cuda or cuda:N.")
@click.option("--plot", type=output.PICTURE, help="Draw the k-means centres (.png, .svg, .pdf).")
@options.as_json
def demo(backend: str, plot: Path | None, as_json: bool) -> None:
    """Cluster scikit-learn's 1,797 digits with each method that has centres."""
    from sklearn.datasets import load_digits

    X, lines = load_digits().data.astype(np.float32), []
    if not as_json:
        click.echo(
            f"{'method':<11}{'metric':<11}{'cost':>12}{'iterations':>12}{'seconds':>9}  backend"
        )
    for method in (name for name in METHODS if METHODS[name].model is gpukm.Clustering):
        own: dict[str, Any] = {"method": method}
        for _ in range(2):  # on a GPU, the first call compiles
            started = time.perf_counter()
            result = gpukm.fit(X, 10, random_state=0, backend=backend, **own)
            seconds = time.perf_counter() - started
        lines.append(
            {
                "method": method,
                "inertia": result.inertia,
                "seconds": seconds,
                "backend": result.backend,
            }
        )
        if not as_json:
            click.echo(
                f"{method:<11}{result.metric:<11}{result.inertia:>12,.0f}{result.n_iter:>12}"
                f"{seconds:>9.3f}  {result.backend}"
            )
        if plot and method == "lloyd":
            output.write_picture(plot, gpukm.plot.centers(result))
    if as_json:
        output.report({"fits": lines}, as_json)
