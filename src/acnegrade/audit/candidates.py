"""The pairs of photos that are alike enough to be worth matching."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SIMILARITIES_AT_ONCE = 2**24


def nearest_pairs(embeddings: NDArray[Any], neighbours: int) -> list[tuple[int, int]]:
    """Each row with its nearest rows, every pair once, the lower index first."""
    count = len(embeddings)
    neighbours = min(neighbours, count - 1)
    if neighbours < 1:
        return []
    vectors = _evened(embeddings.astype(np.float32))
    pairs: set[tuple[int, int]] = set()
    step = max(1, SIMILARITIES_AT_ONCE // count)
    for start in range(0, count, step):
        similarity = vectors[start : start + step] @ vectors.T
        np.fill_diagonal(similarity[:, start:], -np.inf)
        nearest = np.argpartition(similarity, -neighbours, axis=1)[:, -neighbours:]
        for row, others in enumerate(nearest.tolist(), start):
            pairs.update((min(row, other), max(row, other)) for other in others)
    return sorted(pairs)


def _evened(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Unit vectors, mostly whitened: the largest differences between faces are light and framing,
    which a copy may change."""
    vectors = np.sign(vectors) * np.sqrt(np.abs(vectors))
    vectors -= vectors.mean(axis=0)
    if len(vectors) < 2 * vectors.shape[1]:  # so few, whitened, would be equally far apart
        return _unit(vectors)
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    floor = 1e-4 * variances.max() + 1e-12
    return _unit(vectors @ (axes / (variances.clip(min=0) + floor) ** 0.375))


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(
        vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12), np.float32
    )
