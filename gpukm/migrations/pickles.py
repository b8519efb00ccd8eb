"""The pickles of releases 0.1.0 and 0.2.0, which hold each object's own attributes.

Private objects among those are read only as holders of values, as their classes may have changed.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from gpukm.data.preprocessing.transform import Preprocessing

_ARRAYS = """
    labels centers sketch_labels medoid_indices core_indices probabilities outlier_scores
    core_distances centroids medoids linkage_matrix _rows _dropped _core_labels _edges _weights
"""


def model_state(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """With the header and the arrays that release 0.2.0 would have saved of that model."""
    if "header" in state:
        return state
    names = _ARRAYS.split()
    header = {name: value for name, value in state.items() if name[0] != "_" and name not in names}
    header |= {"kind": kind, "version": 2}
    arrays = {name: state.get(name) for name in names} | {"sizes": state.get("_saved_sizes")}
    if "history" in header:
        steps = header["history"]
        header["history"] = [[step.shift, step.boundary_share, step.bought] for step in steps]
    if hasattr(rows := arrays["_rows"], "indptr"):
        del arrays["_rows"]
        for part in "data", "indices", "indptr", "shape":
            arrays[f"_rows.{part}"] = np.asarray(getattr(rows, part))
    if gaussians := state.get("_gaussians"):
        arrays |= {name: vars(gaussians)[name] for name in ("weights", "means", "covariances")}
    if preprocessing := state.get("_preprocessing"):
        learned = vars(preprocessing)
        header |= {"version": 3, "scale": learned["scale"], "missing": learned["missing"]}
        arrays |= {name: learned[name] for name in ("fills", "offsets", "divisors")}
    if fitted := state.get("_scaled_centers"):
        arrays["scaled_centers"] = _scaled_centers(arrays, *fitted)
    arrays = {name: array for name, array in arrays.items() if array is not None}
    return {
        "header": json.dumps(header | {"arrays": list(arrays)}),
        "arrays": arrays,
        "backend": state["_requested_backend"],
        "memory_limit": state["_memory_limit"],
    }


def _scaled_centers(arrays: dict[str, Any], scaled: Any, original: Any) -> Any:
    """The fit's own, but for values of `centers` that were edited since."""
    centers = arrays["centers"]
    centers = centers.get() if hasattr(centers, "get") else centers  # from a GPU
    anew = ((centers - arrays["offsets"]) / arrays["divisors"]).astype(centers.dtype)
    return np.where(centers == original, scaled, anew) if centers.shape == original.shape else anew


def profile_state(state: dict[str, Any]) -> dict[str, Any]:
    """An earlier profile ranked its columns by the centres' deviations, and had only one note."""
    if "separations" in state:
        return state
    separations = (state["shares"] @ np.square(state["deviations"])).clip(max=1).tolist()
    return state | {
        "separations": dict(zip(state["columns"], separations, strict=True)),
        "categories": {},
        "notes": (state["note"],) if state["note"] else (),
    }


def estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    if not isinstance(pairwise := state.get("_pairwise"), dict | None):
        state["_pairwise"] = vars(pairwise)
    if (masses := state.pop("_masses", None)) is not None:
        state |= _minibatch_progress(state, masses)
    is_of_table = {"medoid_indices_", "result_"} <= state.keys() and state[
        "result_"
    ].metric == "precomputed"
    if is_of_table and state["metric"] == "haversine":
        state["result_"] = _medoids_as_places(state)
    return state


def _medoids_as_places(state: dict[str, Any]) -> Any:
    """`KMedoids` used to fit a table of scikit-learn's haversine distances."""
    swap = Preprocessing(longitude_first=True) if state.pop("_longitude_first", False) else None
    centers = state["cluster_centers_"]
    return replace(state["result_"], metric="haversine", centers=centers, _preprocessing=swap)


def _minibatch_progress(state: dict[str, Any], masses: Any) -> dict[str, Any]:
    """Release 0.1.0 kept only each centre's weight. 0.2.0 estimated the rest from it so."""
    k, batch_size = len(masses), min(state["batch_size"], len(state["labels_"]))
    waits = 10 * np.divide(masses.sum(), masses, out=np.full(k, float(k)), where=masses > 0)
    batches = state["n_iter_"] * max(8, -(-64 * k // batch_size))
    after_fit = state["result_"].method == "minibatch"
    return {"_past": (masses, np.ones(k), waits), "n_steps_": batches if after_fit else 1}
