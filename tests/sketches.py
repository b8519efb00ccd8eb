"""Rows on which an automatic sketch pays."""

import numpy as np


def spots(n, seed=0):
    """Pictures of 24 x 24, each of two soft spots on black: mostly zeros, with no clean groups."""
    random, grid = np.random.default_rng(seed), np.indices((24, 24)).reshape(2, -1).T
    middles = random.normal([[8, 8], [15, 15]], 2.5, (n, 2, 2))
    squares = np.square(grid - middles[:, :, None]).sum(axis=3)
    return np.maximum(1 - squares / 25, 0).max(axis=1).astype(np.float32)
