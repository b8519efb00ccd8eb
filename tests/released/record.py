"""Records what commit 1117574 stores and accepts, in tests/fixtures/1117574/.

To make the folder again, copy tests/released/ into a checkout of that commit, and there run
`python -m tests.released.record FOLDER`.
"""

import hashlib
import json
import pickle
import sys
from inspect import signature
from pathlib import Path

import numpy as np

import gpukm
from gpukm.cli import main
from tests.released.bits import rows

X, NEW_ROWS = np.split(rows(340, 6), [300])
K = 5
OPTIONS = {"random_state": 3, "max_iter": 12, "tol": 0, "backend": "numpy"}
# The options, and the callback's call in which the fit that leaves a checkpoint is interrupted.
FITS = {
    "lloyd": ({"n_init": 2, "improve": True}, 13),
    "given-start": ({"init": X[:K].astype(np.float64), "sample_weight": np.arange(300) % 3}, 2),
    "cosine": ({"metric": "cosine", "init": "k-means||"}, 2),
    "fekm": ({"method": "fekm", "init": "random", "max_boundary": 0.5}, 2),
    "minibatch": ({"method": "minibatch", "batch_size": 32}, 7),
    "project": ({"method": "project", "dim": 4, "refine": 3}, 2),
    "pca": ({"method": "project", "dim": 3, "projection": "pca"}, 2),
    "sparsify": ({"method": "sparsify", "keep": 1, "sampling": "uniform", "dim": 5}, 2),
    "medians": ({"method": "medians", "improve": True}, 2),
    "medoids": ({"method": "medoids", "metric": "euclidean"}, 1),
    "medoids-cosine": ({"method": "medoids", "metric": "cosine", "improve": True}, 1),
}
ESTIMATORS = "KMeans", "MiniBatchKMeans", "KMedians", "KMedoids"


def fit(name, **more):
    return gpukm.fit(X, K, **OPTIONS | FITS[name][0] | more)


def _hash(array):
    if array is None:
        return None
    return f"{array.dtype} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"


def describe(model):
    """Every documented member of a Clustering but `n_passes`, which a resumed fit lowers."""
    facts = "inertia", "n_iter", "converged", "backend", "method", "metric", "columns"
    arrays = "centers", "labels", "sketch_labels", "medoid_indices"
    return {
        **{name: getattr(model, name) for name in facts},
        **{name: _hash(getattr(model, name)) for name in arrays},
        "shifts": [step.shift for step in model.history],
        "predict": _hash(model.predict(NEW_ROWS)),
        "transform": _hash(model.transform(NEW_ROWS)),
    }


def describe_passes(model):
    steps = [[step.number, step.boundary_share, step.bought] for step in model.history]
    return {"n_passes": model.n_passes, "steps": steps}


def describe_estimator(estimator):
    found = {
        "parameters": estimator.get_params(),
        "result": describe(estimator.result_),
        "predict": _hash(estimator.predict(NEW_ROWS)),
        "score": estimator.score(NEW_ROWS),
    }
    if hasattr(estimator, "partial_fit"):
        found["partial_fit"] = _hash(estimator.partial_fit(NEW_ROWS).cluster_centers_)
    return found


def describe_choice(choice):
    fits = [describe(model) | describe_passes(model) for model in choice.fits.values()]
    return {"best_k": choice.best_k, "sample": _hash(choice.sample_indices), "fits": fits}


def choose():
    return gpukm.choose_k(X, [2, 4], silhouette_size=50, **OPTIONS)


def arguments():
    """For each public function and estimator, its arguments in order, with kinds and defaults."""
    functions = {name: getattr(gpukm, name) for name in ("fit", "choose_k", "load", *ESTIMATORS)}
    functions |= {
        name: getattr(gpukm.Clustering, name) for name in ("predict", "transform", "save")
    }
    functions |= {f"plot.{name}": getattr(gpukm.plot, name) for name in gpukm.plot.__all__}
    return {
        name: {each.name: _kind_and_default(each) for each in signature(call).parameters.values()}
        for name, call in functions.items()
    }


def _kind_and_default(argument):
    default = "" if argument.default is argument.empty else repr(argument.default)
    return f"{argument.kind.name} {default}"


def flags():
    return {
        name: sorted(flag for each in command.params for flag in each.opts + each.secondary_opts)
        for name, command in main.commands.items()
    }


def _interrupted(name, path):
    steps = []

    def interrupt(step):
        steps.append(step)
        if len(steps) == FITS[name][1]:
            raise KeyboardInterrupt

    try:
        fit(name, checkpoint=path, callback=interrupt)
    except KeyboardInterrupt:
        return
    raise AssertionError(f"the fit {name!r} ended before it could be interrupted")


def record(folder):
    expected = {"arguments": arguments(), "flags": flags(), "fits": {}, "estimators": {}}
    for name in FITS:
        steps = []
        model = fit(name, callback=steps.append)
        model.save(folder / f"{name}.gpukm")
        _interrupted(name, folder / f"{name}.checkpoint")
        expected["fits"][name] = {
            "model": describe(model),
            "passes": describe_passes(model),
            "callbacks": len(steps),
        }
    for name in ESTIMATORS:
        estimator = getattr(gpukm, name)(K, random_state=3, backend="numpy").fit(X)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        expected["estimators"][name] = describe_estimator(estimator)
    (folder / "Clustering.pickle").write_bytes(pickle.dumps(fit("fekm")))
    (folder / "Choice.pickle").write_bytes(pickle.dumps(choose()))
    expected["choice"] = describe_choice(choose())
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
