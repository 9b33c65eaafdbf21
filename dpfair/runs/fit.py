"""Train one model for a release, with every part in the ledger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dpfair.data.dataset import Data
from dpfair.engine.device import open_device
from dpfair.engine.optimizer import Optimizer
from dpfair.engine.trainer import train as train_stack
from dpfair.errors import UserError
from dpfair.fairness.decision import Decision
from dpfair.fairness.mitigation import Mitigation
from dpfair.models.model import Model
from dpfair.models.network import Network, Weights
from dpfair.privacy.budget import Privacy, Query
from dpfair.privacy.ledger import Ledger
from dpfair.privacy.randomness import Randomness
from dpfair.runs.recipe import learner_for, prepare


@dataclass(frozen=True)
class Fitted:
    """Everything here is covered by `ledger`."""

    network: Network
    weights: Weights
    decision: Decision
    ledger: Ledger
    notices: tuple[str, ...]


def fit(
    *,
    model: Model,
    optimizer: Optimizer,
    privacy: Privacy | None,
    fairness: Mitigation,
    data: Data,
    train: np.ndarray,
    persons: float,
    queries: Sequence[Query],
    randomness: Randomness,
    device: str = "cpu",
    progress: Callable[[float], None] | None = None,
) -> Fitted:
    """`persons` is the noisy count, and `queries` all else that is or will be spent. `progress` gets shares of 1."""
    if privacy is None or not optimizer.private:
        raise UserError(
            f"optimizer={optimizer.name} is not private, so its model cannot be released. Use optimizer=dpsgd."
        )
    if fairness.unaccounted:
        raise UserError(
            f"fairness={fairness.name} leaves {fairness.unaccounted} outside epsilon, so it cannot be released."
        )
    if privacy.delta * persons >= 1:
        raise UserError(
            f"privacy.delta={privacy.delta:g} is at least 1 / rows, which would allow publishing a whole row. "
            f"Use privacy.delta={10 ** np.floor(np.log10(0.2 / persons)):.0e} or less."
        )
    recipe = prepare(model, optimizer, privacy, fairness, data, train, persons, queries, randomness)
    network = recipe.architecture.network
    if network is None:
        raise UserError(
            f"model={model.name} cannot be released, since predicting with it would need its code. "
            "Use a built-in model, or an nn.Sequential of Linear, Tanh and ReLU layers."
        )
    opened = open_device(device)
    member, evidence = recipe.member()
    (snapshot,) = train_stack(opened, data, learner_for(opened, [recipe]), [member], progress=progress)
    if not all(np.isfinite(matrix).all() for matrix in snapshot.weights.values()):
        raise UserError("Training diverged, so nothing was released. Lower optimizer.lr.")
    decision, notices = recipe.conclude(snapshot, recipe.scorer(opened, snapshot.weights), evidence)
    assert recipe.ledger is not None
    return Fitted(network, snapshot.weights, decision, recipe.ledger, tuple(notices))
