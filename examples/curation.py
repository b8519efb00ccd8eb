"""Remove near-duplicates, and sample evenly.   python examples/curation.py [EMBEDDINGS.npy]

Without a file, the embeddings are made up: 5,000 of topics of very different sizes, and 500 copies.
"""

import sys

import numpy as np

import gpukm

ALIKE = 0.999  # the cosine of two near-duplicates

random = np.random.default_rng(0)
if len(sys.argv) > 1:
    X = np.load(sys.argv[1]).astype(np.float32)
else:
    X = random.normal(size=(40, 64))[random.zipf(1.5, 5000) % 40] + random.normal(
        0, 0.4, (5000, 64)
    )
    X = np.vstack([X, X[:500] + random.normal(0, 1e-3, (500, 64))]).astype(np.float32)
X /= np.linalg.norm(X, axis=1, keepdims=True)

# With clusters of about a hundred rows, the comparisons below grow only in proportion to the rows.
model = gpukm.fit(X, 1 + len(X) // 100, method="multilevel", metric="cosine", random_state=0)


def by_cluster(labels: np.ndarray) -> list[np.ndarray]:
    """For each cluster, the rows that have it among their labels, in ascending order."""
    ends = np.cumsum(np.bincount(labels.ravel(), minlength=model.n_clusters))
    places = np.argsort(labels, axis=None, kind="stable")
    return np.split(places // (labels.size // len(labels)), ends[:-1])


# Near-duplicates almost always share one of their two nearest centres, so only those are compared.
distances, two_nearest = model.nearest(X, 2)
keep = np.ones(len(X), bool)
for members, near in zip(by_cluster(model.labels), by_cluster(two_nearest), strict=True):
    for rows in np.array_split(members, 1 + len(members) // 1000):
        keep[rows] = ~((X[rows] @ X[near].T > ALIKE) & (near < rows[:, None])).any(axis=1)
print(f"{np.count_nonzero(~keep)} near-duplicates removed, {np.count_nonzero(keep)} rows left")

shuffled = random.permutation(np.flatnonzero(keep))
sample = np.concatenate([shuffled[rows[:5]] for rows in by_cluster(model.labels[shuffled])])
sampled = np.bincount(model.labels[sample])
print(f"Clusters have {model.sizes.min()} to {model.sizes.max()} rows,", end=" ")
print(f"and {sampled.min()} to {sampled.max()} in a sample of {len(sample)}")
print("The most typical rows of cluster 0:", *model.exemplars(X, 3)[0])
print("The rows farthest from any centre:", *np.argsort(distances[:, 0])[:-4:-1])
