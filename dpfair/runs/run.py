"""One model to train: everything that its result depends on, and nothing else."""

from pathlib import Path

from pydantic import Field

from dpfair.config import Config
from dpfair.data.dataset import Dataset
from dpfair.engine.optimizer import Optimizer
from dpfair.fairness.metrics import Metrics
from dpfair.fairness.mitigation import Mitigation
from dpfair.models.model import Model
from dpfair.privacy.budget import Privacy


class Run(Config):
    dataset: Dataset
    model: Model
    optimizer: Optimizer  # its learning rate is never null
    privacy: Privacy | None  # None exactly when the optimizer is not private
    fairness: Mitigation
    metrics: Metrics
    seed: int = Field(ge=0)
    fold: int = Field(ge=0)
    folds: int = Field(ge=2)  # `folds=1` on the command line is fold 0 of 5
    data_dir: Path | None = None  # where the data is, not what it is: no part of a run's identity
    experiment: str | None = None  # only decides what is allowed: no part of a run's identity
