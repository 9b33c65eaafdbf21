"""From class probabilities to a predicted class."""

import numpy as np

from dpfair.config import Config


class Cut(Config):
    """Accept the scores above `threshold`, for a `share` of the group's rows."""

    threshold: float
    share: float = 1.0


class Decision(Config):
    """The most probable class or, for two classes, thresholds per group. The same row always gets the same answer."""

    cuts: tuple[tuple[Cut, ...], ...] | None = None
    """For each group, and last for the rows without one. Only equalized odds ever needs more than one cut."""

    @classmethod
    def at(cls, thresholds: np.ndarray) -> "Decision":
        return cls(cuts=tuple((Cut(threshold=float(threshold)),) for threshold in thresholds))

    @property
    def needs_group(self) -> bool:
        return self.cuts is not None

    def predict(self, probabilities: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        if self.cuts is None:
            if probabilities.shape[1] == 2:  # argmax is slow along so short an axis
                return (probabilities[:, 1] > probabilities[:, 0]).astype(np.intp)
            return probabilities.argmax(axis=1)
        assert groups is not None
        thresholds = np.array([cuts[0].threshold for cuts in self.cuts])[groups]
        for group, cuts in enumerate(self.cuts):
            if len(cuts) > 1:
                members = np.flatnonzero(groups % len(self.cuts) == group)
                chosen = np.searchsorted(np.cumsum([cut.share for cut in cuts[:-1]]), _lots(probabilities[members]))
                thresholds[members] = np.array([cut.threshold for cut in cuts])[chosen]
        return (probabilities[:, 1] > thresholds).astype(np.intp)


def _lots(probabilities: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each row, from the late digits of its logit: evenly spread, yet the same every time."""
    logs = np.log(probabilities.astype(np.float64).clip(min=1e-38))
    return (logs[:, 1] - logs[:, 0]) * 37 % 1
