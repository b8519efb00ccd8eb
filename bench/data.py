"""The benchmark's data, and the float64 judge of labels."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.measure import Unavailable


def real_file(name: str) -> Path:
    path = Path(os.environ.get("GPUKM_DATA", "")) / name
    if not path.exists():
        raise Unavailable(f"GPUKM_DATA does not name a folder with {name}")
    return path


@cache
def mnist() -> np.ndarray:
    with np.load(real_file("mnist.npz")) as archive:
        return archive["X"].astype(np.float32) / 255


def named(name: str) -> np.ndarray:
    """MNIST, PLACES or LETTER."""
    if name == "MNIST":
        return mnist()
    with np.load(real_file(f"{name.lower()}.npz")) as archive:
        return archive["X"].astype(np.float64)


def ten_times_places() -> np.ndarray:
    """Ten jittered copies of PLACES."""
    X = np.tile(named("PLACES"), (10, 1))
    return X + np.random.default_rng(0).normal(0, 0.1, X.shape)


def float32(name: str) -> np.ndarray:
    with np.load(real_file(name)) as archive:
        return archive["X"].astype(np.float32)


def tokens_file(download: bool = True) -> str:
    """The network is tried only for a file that is not in Hugging Face's cache yet."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    model, name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "model.safetensors"
    if isinstance(cached := try_to_load_from_cache(model, name), str):
        return cached
    if not download:
        raise Unavailable(f"{model} has not been downloaded")
    try:
        return hf_hub_download(model, name)
    except OSError as error:
        raise Unavailable(f"{model} could not be downloaded") from error


def tokens() -> np.ndarray:
    """A multilingual MiniLM's 250,037 × 384 word embeddings, downloaded from Hugging Face."""
    from safetensors import safe_open

    with safe_open(tokens_file(), "np") as weights:
        return weights.get_tensor("embeddings.word_embeddings.weight")


def colours() -> np.ndarray:
    """Two million pixels drawn from scikit-learn's two photos, dithered within their steps."""
    from sklearn.datasets import load_sample_images

    pixels, random = np.reshape(load_sample_images().images, (-1, 3)), np.random.default_rng(0)
    drawn = pixels[random.integers(0, len(pixels), 2_000_000)]
    return (drawn + random.random(drawn.shape, np.float32)) / 256


def gaussian(n: int, d: int, blobs: int, seed: int = 0, xp: Any = np, apart: float = 1.0) -> Any:
    """Unit noise about so many middles, which are the same for every seed."""
    middles = xp.asarray(np.random.default_rng(0).normal(0, apart, (blobs, d)), np.float32)
    random = xp.random.default_rng(seed + 1)
    X = random.standard_normal((n, d), dtype=np.float32)
    X += middles[random.integers(0, blobs, n)]
    return X


def far_halves() -> np.ndarray:
    """No one origin suits both halves, so products of the rows cancel."""
    X = gaussian(100_000, 128, 20)
    X[::2] += 10_000
    return X


def unscaled_table(n: int) -> np.ndarray:
    """16 columns, of which one is 1,000 times as wide as the others, as an income beside ages."""
    X = gaussian(n, 16, 100)
    X[:, 0] *= 1000
    return X


def some_rows(X: Any, k: int, seed: int = 0) -> Any:
    return X[np.random.default_rng(seed).choice(len(X), k, replace=False)]


def judge(X: Any, centers: Any, labels: Any, xp: Any = np) -> tuple[float, float]:
    """In float64: the share of labels that are not the nearest centre, and the centres' cost."""
    centers, wrong, cost = xp.asarray(centers, np.float64), 0, 0.0
    norms, step = (centers**2).sum(axis=1), 1 + 2**24 // max(centers.shape)
    for start in range(0, len(X), step):
        rows = X[start : start + step].astype(np.float64)
        scores = norms - 2 * rows @ centers.T
        least, given = scores.min(axis=1), xp.asarray(labels[start : start + step])
        wrong += int((scores[xp.arange(len(rows)), given] > least).sum())
        cost += float(least.sum() + (rows**2).sum())
    return wrong / len(X), cost
