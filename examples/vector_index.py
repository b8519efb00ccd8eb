"""Train a FAISS IVF-PQ index with gpukm.   python examples/vector_index.py [VECTORS.npy]

Without a file, the vectors are made up. The number of columns must be a multiple of 8.
"""

import sys

import faiss
import numpy as np

import gpukm

random = np.random.default_rng(0)
if len(sys.argv) > 1:
    vectors = random.permutation(np.load(sys.argv[1]).astype(np.float32))
else:
    topics = random.normal(size=(200, 32))[random.zipf(1.3, 12_500) % 200]
    vectors = (topics + random.normal(0, 0.5, topics.shape)).astype(np.float32)
queries, X = vectors[:500], vectors[500:]
n, d = X.shape
lists, codebooks = min(round(4 * n**0.5), n // 40), d // 8


def empty_index() -> faiss.Index:
    return faiss.index_factory(d, f"IVF{lists},PQ{codebooks}x8np")


def trained_by_faiss() -> faiss.Index:
    index = empty_index()
    index.train(X)
    return index


def trained_by_gpukm() -> faiss.Index:
    # FAISS files the rows itself, so only the centres are needed, and labels that are nearly exact.
    coarse = gpukm.fit(X, lists, method="multilevel", exact_labels=False, random_state=0)
    residuals = (X - coarse.centers[coarse.labels])[:65_536]
    parts = np.split(residuals, codebooks, axis=1)
    fits = gpukm.fit_batch(parts, 256, init="random", max_iter=25, random_state=0)

    index = empty_index()
    index.quantizer.add(coarse.centers)
    faiss.copy_array_to_vector(np.ravel([fit.centers for fit in fits]), index.pq.centroids)
    index.is_trained = True
    index.precompute_table()
    return index


true_nearest = faiss.knn(queries, X, 1)[1]
for name, train in {"FAISS": trained_by_faiss, "gpukm": trained_by_gpukm}.items():
    index = train()
    index.add(X)
    index.nprobe = 16
    recall = (index.search(queries, 10)[1] == true_nearest).any(axis=1).mean()
    print(
        f"{name}: recall at 10 {recall:.3f}, list imbalance {index.invlists.imbalance_factor():.2f}"
    )
