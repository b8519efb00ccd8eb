"""Every method on MNIST.   python examples/mnist.py [FILE] [--picture centres.png]

FILE is MNIST as .npz or IDX. Without one, scikit-learn's small digits stand in.
"""

import argparse
import time
from typing import Any

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits

import gpukm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?")
parser.add_argument("--picture", default="centres.png")
arguments = parser.parse_args()

X = arguments.file or load_digits().data.astype(np.float32)
methods: Any = ["lloyd", "fekm", "project", "sparsify", "minibatch", "medians", "medoids"]
figure = pyplot.figure(figsize=(8, 0.85 * len(methods)), layout="constrained")

for method, panel in zip(methods, figure.subfigures(len(methods)), strict=True):
    started = time.perf_counter()
    result = gpukm.fit(X, 10, method=method, random_state=0)
    print(
        f"{method:<10} {result.metric} cost {result.inertia:.5g}, {result.n_iter} iterations, "
        f"{result.n_passes} passes, {time.perf_counter() - started:.1f} s on {result.backend}"
    )
    (axes,) = gpukm.plot.centers(result, figure=panel).axes
    axes.set_title("")
    axes.text(-0.01, 0.5, f"{method:>9}", transform=axes.transAxes, ha="right", family="monospace")

figure.savefig(arguments.picture, dpi=90)
