"""Training under rate constraints, after RaCO-DP (Yaghini et al. 2025).

Each step counts the batch's predictions by group, with noise, and the counts move a price for each ordered pair of
groups. The prices enter each example's loss through a smooth stand-in for its prediction. Counting the hard
predictions makes the prices answer to the gap that users see.
"""

from types import ModuleType

import numpy as np
from pydantic import Field

from dpfair.config import Positive
from dpfair.engine.batch import Array, Batch
from dpfair.fairness.mitigation import BoundedMitigation, Evidence

_HIGHEST_PRICE = 6.0
_CAUTION = 0.07  # aim lower by this part of one step's noise on a rate, about half of what stays after averaging
_MEMORY = 0.92  # of the running counts that the final report reads


class RateConstraint(BoundedMitigation):
    """Hold the gap down while training. Prediction needs no group."""

    price_rate: Positive
    """How fast the prices answer to a gap beyond the bound."""
    damping: float = Field(ge=0)
    """How strongly the present gap acts, beside the prices. Without it the model and the prices chase each other."""
    sharpness: Positive
    """The factor on the logits in the smooth stand-in for a prediction."""
    margin: float
    """How far below the bound to aim, since the last steps and new rows both stray a little."""
    count_noise: Positive | None
    """The noise on each count. Null takes three times the joint noise multiplier."""

    def step_noise(self, joint: float) -> float:
        return self.count_noise or 3 * joint

    def initial_state(self, evidence: Evidence) -> dict[str, np.ndarray]:
        """Tables are indexed by (true label, group, predicted class); parity has one "label" for everyone."""
        groups, classes = len(evidence.group_names), evidence.classes
        strata = 1 if self.metric == "parity" else classes
        active = np.eye(classes) if self.metric == "equal_opportunity" else np.ones((strata, classes))
        if classes == 2:
            active[:, 0] = 0  # the negative class's rates mirror the positive's
        return {
            "active": active[:, None, None],
            "caution": np.full((1, 1, 1, 1), _CAUTION * evidence.step_noise),
            "prices": np.zeros((strata, groups, groups, classes)),
            "costs": np.zeros((strata, groups + 1, classes)),
            "slopes": np.zeros(strata * (groups + 1)),  # with two classes, the push on an undecided example
            "fresh": np.zeros(strata * (groups + 1) * classes),  # the counts since the prices last moved
            "recent": np.zeros((strata, groups, classes)),
            "totals": np.zeros((strata, groups, 1)),
            "rounds": np.zeros((1, 1, 1)),
        }

    def adjust(self, batch: Batch, gradients: Array) -> Array:
        xp, logits, costs, fresh = batch.xp, batch.logits, batch.state["costs"], batch.state["fresh"]
        runs, strata, groups, classes = costs.shape
        cells = batch.groups if strata == 1 else batch.labels * groups + batch.groups
        if classes == 2:
            margins = logits[..., 0] if logits.shape[2] == 1 else logits[..., 1] - logits[..., 0]
            soft = xp.tanh(margins * (self.sharpness / 2))
            push = batch.lookup(batch.state["slopes"], cells) * (1 - soft * soft)
            gradients[..., -1] += push
            if logits.shape[2] == 2:
                gradients[..., 0] -= push
            predicted = margins > 0
        else:
            soft = xp.exp((logits - xp.amax(logits, axis=2, keepdims=True)) * xp.reshape(self.sharpness, (runs, 1, 1)))
            soft = soft / soft.sum(axis=2, keepdims=True)
            own = xp.stack([batch.lookup(costs[..., k].reshape(runs, -1), cells) for k in range(classes)], axis=2)
            gradients += soft * (own - (soft * own).sum(axis=2, keepdims=True))
            predicted = logits.argmax(axis=2)
        fresh += batch.noisy_counts(cells * classes + predicted, fresh.shape[1])
        return gradients

    def settle(self, xp: ModuleType, state: dict[str, Array], done: int) -> None:
        period = _period(state)
        if done % period:
            return
        columns: list[Array] = [self.price_rate * period, self.damping, self.bound - self.margin, self.sharpness]
        rate, damping, aim, sharpness = (column[..., None, None, None] for column in columns)
        counts = state["fresh"].reshape(state["costs"].shape)[:, :, :-1] / period
        state["fresh"][...] = 0
        state["rounds"] += 1
        state["totals"] += counts.sum(axis=3, keepdims=True)
        state["recent"] += (1 - _MEMORY) * (counts - state["recent"])
        # Group sizes are averaged over all steps so far, since one batch's noisy size may be near zero.
        sizes = (state["totals"] / state["rounds"]).clip(min=1)
        rates = counts / sizes
        smaller = xp.minimum(sizes[:, :, :, None], sizes[:, :, None])
        aim = (aim - state["caution"] / smaller).clip(min=0)
        excess = (rates[:, :, :, None] - rates[:, :, None] - aim).clip(-2, 2) * state["active"]
        state["prices"][...] = (state["prices"] + rate * excess).clip(0, _HIGHEST_PRICE)
        # A price is shared among the smaller group's rows, so that a tiny group cannot swamp the loss.
        pushes = (state["prices"] + damping * excess).clip(0, _HIGHEST_PRICE) * (smaller * sharpness)
        state["costs"][:, :, :-1] = (pushes - pushes.swapaxes(2, 3)).sum(axis=3) / sizes
        state["slopes"][...] = state["costs"][..., -1].reshape(len(sizes), -1) / 4

    def review(self, state: dict[str, np.ndarray], evidence: Evidence) -> None:
        rounds, period = state["rounds"].item(), _period(state)
        if not rounds:
            evidence.notices.append(f"fairness={self.name} has no effect in fewer than {period} steps.")
            return
        strata, classes = np.nonzero(state["active"][:, 0, 0])
        sizes = (state["totals"][strata, :, 0] / rounds).clip(min=1e-3)  # (constrained rate, group)
        rates = state["recent"][strata, :, classes] / (1 - _MEMORY**rounds) / sizes
        steps = period * min(rounds, 2 / (1 - _MEMORY))
        errors = np.sqrt((evidence.step_noise**2 + sizes / 4) / steps) / sizes
        beyond_the_noise = ((rates - 2 * errors).max(axis=1) - (rates + 2 * errors).min(axis=1)).max()
        reached = np.ptp(rates.clip(0, 1), axis=1).max() if beyond_the_noise > self.bound else 0.0
        self.report(evidence, float(reached), errors.max(axis=0))


def _period(state: dict[str, Array]) -> int:
    """The steps between moves of the prices. A move costs as much as a small model's step, so it waits for several.

    With more than two classes the prices pull on each other, and a longer wait makes them swing.
    """
    return 5 if state["costs"].shape[-1] == 2 else 2
