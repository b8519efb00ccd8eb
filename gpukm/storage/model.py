"""A fitted model on disk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpukm.methods import checked_metric
from gpukm.storage import archive

VERSION = 1
ARRAYS = ("centers", "labels", "sketch_labels", "medoid_indices")
FACTS = {
    "method": str,
    "metric": str,
    "inertia": float,
    "n_iter": int,
    "converged": bool,
    "n_passes": int,
    "backend": str,
}


def write(path: Path, model: Any, arrays: Mapping[str, Any]) -> None:
    header = {name: getattr(model, name) for name in FACTS}
    header |= {"columns": model.columns, "history": archive.history_to_json(model.history)}
    archive.write(path, "model", VERSION, header | {"arrays": list(arrays)}, arrays)


def read(path: Path) -> dict[str, Any]:
    """The fields of a `Clustering`."""
    with archive.read(path, "model", VERSION) as (header, arrays):
        fields = {name: kind(header[name]) for name, kind in FACTS.items()}
        fields |= {name: arrays[name] if name in header["arrays"] else None for name in ARRAYS}
        fields["history"] = archive.history_from_json(header["history"])
        fields["columns"] = header["columns"] and tuple(header["columns"])
        checked_metric(fields["method"], fields["metric"])
        centers = arrays["centers"]
        if (
            centers.ndim != 2
            or centers.dtype.kind != "f"
            or not centers.size
            or not np.isfinite(centers).all()
        ):
            raise ValueError("its centres are not a table of finite numbers")
    return fields
