"""What each family makes of four kinds of data.   python examples/choosing.py [methods.png]"""

import sys
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from sklearn.datasets import make_blobs, make_circles

import gpukm

random = np.random.default_rng(0)
corners = [[-1, -0.7], [1, -0.7], [0, 0.9]]
stretched = random.normal(size=(1200, 2)) * [0.7, 0.07] + [[0, -0.4], [0, 0], [0, 0.4]] * 400
uneven = make_blobs(
    [500, 250, 250],
    centers=[[-0.8, 0], [0.9, 0.2], [0.9, -0.2]],
    cluster_std=[0.3, 0.05, 0.05],
    random_state=0,
)[0]
kinds = {
    "Round groups\nthat touch": (
        make_blobs(1200, centers=corners, cluster_std=0.45, random_state=0)[0],
        3,
    ),
    "Stretched": (stretched @ np.array([[0.8, 0.6], [-0.6, 0.8]]), 3),
    "Any shape": (make_circles(1200, noise=0.05, factor=0.5, random_state=0)[0], 2),
    "Uneven, with\noutliers": (np.vstack([uneven, random.uniform(-2, 2, (100, 2))]), 3),
}
methods: dict[str, dict[str, Any]] = {
    "k-means": {"n_init": 10},
    "Gaussian mixture": {"method": "mixture", "n_init": 10, "init": "k-means++", "tol": 1e-5},
    "Ward's linkage": {"method": "agglomerative"},
    "DBSCAN": {"method": "dbscan", "eps": 0.12, "min_samples": 8, "k": None},
    "HDBSCAN": {"method": "hdbscan", "min_cluster_size": 60, "min_samples": 10, "k": None},
}

figure, grid = pyplot.subplots(len(kinds), len(methods), figsize=(10, 7), layout="constrained")
for row, (kind, (X, k)) in zip(grid, kinds.items(), strict=True):
    for axes, (name, options) in zip(row, methods.items(), strict=True):
        labels = gpukm.fit(X, random_state=0, **{"k": k} | options).labels
        colours = colormaps["tab10"](labels % 7)  # its eighth is grey
        colours[labels < 0] = 0.75, 0.75, 0.75, 1
        axes.scatter(*X.T, s=4, c=colours, linewidths=0)
        axes.set(xticks=[], yticks=[], title=name if axes in grid[0] else "")
        print(f"{' '.join(kind.split())}, {name}: {labels.max() + 1} clusters")
    row[0].set_ylabel(kind)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "methods.png", dpi=90)
