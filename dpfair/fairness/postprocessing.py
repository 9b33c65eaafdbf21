"""What the mitigations that act after training share."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from dpfair.config import Share
from dpfair.fairness import curves
from dpfair.fairness.curves import Curves
from dpfair.fairness.decision import Decision
from dpfair.fairness.mitigation import BoundedMitigation, Evidence
from dpfair.privacy.budget import Privacy, Query

_SHARES = (0.1, 0.2, 0.4)  # few, so that runs with other bounds can share one trained model


class PostProcessing(BoundedMitigation):
    """Choose thresholds from the training rows' scores, through noisy histograms if the run is private."""

    needs_group: ClassVar[bool] = True
    two_classes_only: ClassVar[bool] = True

    share: Share | None
    """The thresholds' part of the budget. Null takes 0.1, or up to 0.4 if the bound is tight for the noise."""

    def query(self, privacy: Privacy, persons: float, groups: int) -> Query | None:
        # A guess at the smallest group, since the sizes are private.
        smallest = persons / (1.5 * groups) * (1 if self.metric == "parity" else 0.2)
        options = [privacy.query(self.name, share) for share in ([self.share] if self.share else _SHARES)]
        return next((query for query in options if query.noise_multiplier < smallest * self.bound / 3), options[-1])

    @abstractmethod
    def choose(self, estimate: Curves, names: tuple[str, ...]) -> Decision:
        """The best decision that keeps the bound, as far as the estimate shows."""

    @abstractmethod
    def exact_cuts(self) -> np.ndarray:
        """The sorted thresholds that `choose` needs where there is no noise. The last is at least 1."""

    def decide(self, evidence: Evidence) -> Decision:
        names = evidence.group_names
        decision, estimate = curves.fit(
            evidence, self.metric, lambda known: self.choose(known, names), self.exact_cuts()
        )
        errors = estimate.at(estimate.errors, decision).max(axis=1)
        self.report(evidence, estimate.expected_gap(decision), errors)
        return decision
