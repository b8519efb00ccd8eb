"""Fits whose bits were recorded at commit 1117574, in tests/fixtures/released-bits.json.

Run in a checkout of that commit, this prints the file. The rows come from integer arithmetic, so
they are the same under any NumPy.
"""

import hashlib
import json

import numpy as np
from scipy.sparse import csr_array

import gpukm
from gpukm.backends.randomness import uniform


def rows(n, d, dtype=np.float32, apart=0):
    def noise(key, places):
        return uniform(key, places[:, None], np.arange(d))

    values = noise(1, np.arange(n)) + noise(2, np.arange(n)) + 1.5 * noise(3, np.arange(n) % 13)
    values[::2] += apart
    return (values * 70 if dtype == np.uint8 else values).astype(dtype)


def sparse(n, d, dtype):
    values = rows(n, d, dtype)
    return csr_array(values * (values > 2.2))


WEIGHTS = uniform(4, np.arange(3000)) * (np.arange(3000) % 7)
CASES = {
    "few columns": (lambda: rows(3000, 3), 20, {}),
    "few columns, uint8": (lambda: rows(3000, 3, np.uint8), 64, {}),
    "few columns, float64, many centres": (lambda: rows(3000, 2, np.float64), 400, {}),
    "direct": (lambda: rows(3000, 20), 200, {}),
    "wide": (lambda: rows(3000, 100), 70, {}),
    "wide, float16": (lambda: rows(3000, 49, np.float16), 10, {}),
    "wide, float64, weights": (lambda: rows(3000, 65, np.float64), 40, {"sample_weight": WEIGHTS}),
    "far apart": (lambda: rows(3000, 64, apart=1e4), 70, {}),
    "cosine": (lambda: rows(3000, 40), 33, {"metric": "cosine"}),
    "sparse": (lambda: sparse(3000, 200, np.float32), 40, {}),
    "sparse, cosine": (lambda: sparse(3000, 200, np.float64), 20, {"metric": "cosine"}),
    "streamed": (lambda: np.array_split(rows(3000, 40), 7), 12, {"memory_limit": "400kB"}),
    "fekm": (lambda: rows(3000, 40), 12, {"method": "fekm"}),
    "minibatch": (lambda: rows(3000, 40), 12, {"method": "minibatch", "batch_size": 200}),
    "project": (lambda: rows(3000, 100), 12, {"method": "project", "dim": 30, "refine": 2}),
    "sparsify": (lambda: rows(3000, 100), 40, {"method": "sparsify", "keep": 0.3}),
    "medians": (lambda: rows(3000, 33), 12, {"method": "medians"}),
    "medoids": (lambda: rows(500, 33), 6, {"method": "medoids"}),
}


def digest(name):
    make, k, options = CASES[name]
    X = make()
    start = X[0][:k] if isinstance(X, list) else X[:k]
    start = start.toarray() if isinstance(start, csr_array) else start
    fit = gpukm.fit(X, k, init=start, max_iter=15, random_state=0, backend="numpy", **options)
    facts = fit.inertia, fit.n_iter, [step.shift for step in fit.history]
    content = fit.centers.tobytes() + fit.labels.tobytes() + repr(facts).encode()
    return hashlib.sha256(content).hexdigest()[:24]


if __name__ == "__main__":
    print(json.dumps({name: digest(name) for name in CASES}, indent=2))
