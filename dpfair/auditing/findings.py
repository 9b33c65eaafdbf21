"""Audit one run, and say in plain words what was found."""

from dataclasses import dataclass, replace

from scipy.special import betainc

from dpfair.auditing import canaries, neighbours
from dpfair.engine.device import open_device
from dpfair.errors import UserError
from dpfair.privacy.ledger import Ledger, account
from dpfair.runs.plan import plan
from dpfair.runs.recipe import learner_for
from dpfair.runs.run import Run

LEVEL = 0.01  # the most often that the lower bound is above the true epsilon
DIRECT_LEVEL = 1e-6  # the same for each direct measurement, where draws are plentiful
MOST_STEPS = 20_000


@dataclass(frozen=True)
class Findings:
    run: Run
    total: Ledger
    claim: Ledger  # of the steps that were audited, without the one-off queries
    guesses: canaries.Guesses
    exposure: neighbours.Exposure

    @property
    def faults(self) -> dict[str, str]:
        """What contradicts the claim, by check: `epsilon`, `noise` or `sampling`."""
        guesses, exposure, schedule = self.guesses, self.exposure, self.claim.training
        assert schedule.noise_multiplier is not None
        faults = {}
        if guesses.epsilon > self.claim.epsilon:
            faults["epsilon"] = "Canaries were found more often than the claimed epsilon allows."
        if exposure.unnoised:
            faults["noise"] = f"One example changes {' and '.join(exposure.unnoised)}, with no noise to hide it."
        elif exposure.highest < schedule.noise_multiplier:
            faults["noise"] = "The noise is too small for what one example can change. Check the clipping and noise."
        misses = guesses.chances - guesses.sampled
        if misses < 0 or betainc(guesses.sampled, misses + 1, schedule.sample_rate) < DIRECT_LEVEL:
            faults["sampling"] = "Examples are sampled more often than was accounted."
        return faults

    def __str__(self) -> str:
        run, claim, guesses, schedule = self.run, self.claim, self.guesses, self.claim.training
        steps = f"{schedule.steps:,} steps"
        if schedule.steps < self.total.training.steps:
            steps = f"the first {schedule.steps:,} of {self.total.training.steps:,} steps"
        lines = [
            f"Audit of optimizer={run.optimizer.name} fairness={run.fairness.name} model={run.model.name}: "
            f"{steps}, at delta {claim.delta:g}",
            "",
            f"{'':18}{'claimed':>9}   measured",
            f"{'epsilon':18}{claim.epsilon:9.3f}   at least {guesses.epsilon:.3f}",
            f"{'noise multiplier':18}{schedule.noise_multiplier:9.3f}   {self.exposure.multiplier:.3f}",
            f"{'sampling rate':18}{schedule.sample_rate:9.4g}   {guesses.sampled / guesses.chances:.4g}",
            "",
            f"Each of {guesses.canaries:,} canaries went into training by a coin. Of {guesses.made:,} guesses at which "
            f"did, {guesses.right:,} were right.",
            f"That gives the lower bound, with {1 - LEVEL:.0%} confidence. At this delta it could reach "
            f"{guesses.ceiling:.1f} at most.",
            "The noise is measured against the most that one example was seen to change a step of this model.",
        ]
        if claim.epsilon < self.total.epsilon:
            lines.append(f"The claim is for these steps alone. The whole run claims epsilon {self.total.epsilon:.3f}.")
        verdict = [f"FAILED: {fault}" for fault in self.faults.values()]
        passed = "Passed: nothing contradicts the claim. An audit can find a leak, but cannot prove that there is none."
        return "\n".join([*lines, "", *(verdict or [passed])])


def audit(run: Run, device: str = "cpu", secure: bool = False) -> Findings:
    """Test the run's rule, mitigation, schedule and noise. With `secure`, they draw as in a release."""
    if run.privacy is None:
        raise UserError(f"optimizer={run.optimizer.name} claims no privacy, so there is nothing to audit.")
    recipe, opened = plan(run).recipe, open_device(device)
    assert recipe.ledger is not None
    schedule = replace(recipe.schedule, steps=min(recipe.schedule.steps, MOST_STEPS))
    member = replace(recipe.member()[0], schedule=schedule)
    return Findings(
        run,
        recipe.ledger,
        account(schedule, (), run.privacy.delta, recipe.ledger.accountant),
        canaries.guess(opened, recipe.data, member, run.privacy.delta, LEVEL, secure),
        neighbours.measure(opened, recipe.data, learner_for(opened, [recipe]), member, DIRECT_LEVEL, secure),
    )
