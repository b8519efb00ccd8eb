"""Categorical columns: beside k-prototypes, and in a CSV file of 1 GB within a memory limit."""

import contextlib
import io
import tempfile
from functools import partial
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import gpukm
from bench import measure, tables
from gpukm.cli import main

_CATEGORICAL = ["cut", "color", "clarity"]
_K, _ITERATIONS = 8, 5  # k-prototypes takes minutes to converge
_GAMMA = 0.5  # a mismatch's cost: kmodes' default for standardised numbers
_WORDS = {
    "region": [f"Region {letter}" for letter in "ABCDEFGHIJKL"],
    "plan": ["Basic", "basic ", "Plus", "Premium", "None"],
    "rating": ["Poor", "Fair", "Average", "Good", "Very good"],
    "store": [str(code) for code in range(101, 121)],
    "member": ["TRUE", "FALSE"],
}


def _diamonds() -> pd.DataFrame:
    try:
        return pd.read_csv(str(distribution("plotnine").locate_file("plotnine/data/diamonds.csv")))
    except PackageNotFoundError as error:
        raise measure.Unavailable("diamonds comes with plotnine, which is not installed") from error


def _prototypes_cost(rows: pd.DataFrame, labels: np.ndarray) -> float:
    """What k-prototypes minimises: squares about the means, and mismatches with the modes."""
    numbers = rows.drop(columns=_CATEGORICAL)
    squares = (numbers - numbers.groupby(labels).transform("mean")).pow(2).to_numpy().sum()
    matches = sum(pd.crosstab(labels, rows[name]).max(axis=1).sum() for name in _CATEGORICAL)
    return float(squares + _GAMMA * (len(rows) * len(_CATEGORICAL) - matches))


def prototypes() -> None:
    from kmodes.kprototypes import KPrototypes

    frame = _diamonds()
    # kmodes is given floats that are standardised and coded already. gpukm starts from the frame.
    numbers = frame.drop(columns=_CATEGORICAL)
    codes = frame[_CATEGORICAL].apply(lambda column: column.factorize()[0])
    rows = ((numbers - numbers.mean()) / numbers.std(ddof=0)).join(codes)
    peer = KPrototypes(_K, _ITERATIONS, n_init=1, gamma=_GAMMA, random_state=0)
    places = [rows.columns.get_loc(name) for name in _CATEGORICAL]
    slow = measure.seconds(lambda: peer.fit(rows.to_numpy(np.float64), categorical=places))
    options = {"categorical": _CATEGORICAL, "scale": "standard", "random_state": 0}
    fit = partial(gpukm.fit, frame, _K, backend="numpy", **options)
    fits = {"gpukm": partial(fit, max_iter=peer.n_iter_, tol=0), "gpukm, to convergence": fit}
    models = {name: each() for name, each in fits.items()}
    measure.head("`diamonds`, k = 8", "Iterations", "Seconds", "Speed", "k-prototypes' cost")
    cost = _prototypes_cost(rows, peer.labels_)
    measure.row("kmodes", peer.n_iter_, f"{slow:.1f}", "", f"{cost:,.0f}")
    for name, seconds in measure.medians(fits).items():
        cost, speed = _prototypes_cost(rows, models[name].labels), f"{slow / seconds:.0f}×"
        measure.row(name, models[name].n_iter, f"{seconds:.3f}", speed, f"{cost:,.0f}")


def _customers(start: int) -> pa.Table:
    """The customers of `tables`, with five categorical columns, each tied to a numeric one."""
    table, random = tables.customers(start), np.random.default_rng(start + 1)
    for place, (name, words) in enumerate(_WORDS.items()):
        numbers = table[f"x{place}"].fill_null(0).to_numpy()
        indices = (numbers // 150 + random.integers(0, 3, len(table))).astype(int) % len(words)
        table = table.append_column(name, pa.array(words).take(indices))
    return table


def command(path: Path) -> None:
    flags = "-k 5 --seed 0 --exclude id,name --scale standard --missing drop --backend numpy"
    flags += f" --categorical {','.join(_WORDS)} --memory-limit {tables.LIMIT}"
    outputs = "--output", path.with_name("segments.csv"), "--report", path.with_name("report.html")
    with contextlib.redirect_stdout(io.StringIO()):
        main(["fit", str(path), *flags.split(), *map(str, outputs)], standalone_mode=False)


def categories() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "customers.csv"
        rows, size = tables.write(path, _customers), path.stat().st_size / 1e6
        elapsed, cpu, peak = tables.in_a_new_process(command, path)
    measure.head("File", "Work", "Seconds", "CPU seconds", "Extra MB")
    measure.row(
        f"{size:,.0f} MB, {rows:,} × 23",
        f"`fit --categorical --output --report`, in {tables.LIMIT}",
        *(f"{elapsed:.1f}", f"{cpu:.1f}", round(peak / 1e6)),
    )
