"""From class probabilities to a predicted class."""

import numpy as np

from dpfair.config import Config


class Decision(Config):
    """The most probable class or, for two classes, a threshold per group. It is never random."""

    thresholds: tuple[float, ...] | None = None
    """Predict the positive class above these. One per group, then one for rows without a group."""

    @property
    def needs_group(self) -> bool:
        return self.thresholds is not None

    def predict(self, probabilities: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        if self.thresholds is not None:
            assert groups is not None
            return (probabilities[:, 1] > np.asarray(self.thresholds)[groups]).astype(np.intp)
        if probabilities.shape[1] == 2:  # argmax is slow along so short an axis
            return (probabilities[:, 1] > probabilities[:, 0]).astype(np.intp)
        return probabilities.argmax(axis=1)
