"""A metric. It is reported overall, for each group, and as `brier_difference`."""

import numpy as np

from dpfair.fairness.metrics import Metrics


class Brier(Metrics):
    """The standard metrics, and the squared error of the class probabilities."""

    def extra(self, labels: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
        truth = np.eye(probabilities.shape[1])[labels]
        return {"brier": float(((probabilities - truth) ** 2).sum(axis=1).mean() / 2)}
