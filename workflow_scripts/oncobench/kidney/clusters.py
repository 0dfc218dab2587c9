"""Standardising vectors per extraction cluster.

The released CT and MRI vectors came from several runs of a network with some random layers. Each
run's vectors correlate above 0.9 among themselves and little with the others'.
"""

import numpy as np

CLUSTER_DISTANCE = 0.35  # 1 - correlation
SMALLEST_CLUSTER = 5
MOST_VECTORS = 2000  # clustering is quadratic


def nearest_cluster(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """For each vector, the centre that it correlates with best."""
    centred = centres - centres.mean(1, keepdims=True)
    return (vectors @ (centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)).T).argmax(1)


def fit_clusters(vectors: np.ndarray, several: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's mean and deviation."""
    groups = [vectors]
    if several and len(vectors) > SMALLEST_CLUSTER:
        from scipy.cluster.hierarchy import fcluster, linkage  # slow to import, and rarely needed

        sample = vectors[:: 1 + len(vectors) // MOST_VECTORS]
        labels = fcluster(linkage(sample, "average", "correlation"), CLUSTER_DISTANCE, "distance")
        groups = [
            sample[labels == label] for label in np.flatnonzero(np.bincount(labels) >= SMALLEST_CLUSTER)
        ] or groups
    deviations = np.stack([group.std(0) for group in groups])
    # The floor keeps a channel that is nearly dead in training from exploding on a new scan.
    floor = np.maximum(0.1 * deviations.mean(1, keepdims=True), 1e-6)
    return np.stack([group.mean(0) for group in groups]), np.maximum(deviations, floor)
