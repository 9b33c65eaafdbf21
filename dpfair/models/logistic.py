"""Logistic regression."""

from typing import ClassVar

import numpy as np

from dpfair.models.model import Model
from dpfair.models.network import Dense, Network, Shape, Weights


class Logistic(Model):
    """One linear layer, which starts from zero."""

    plain_rate: ClassVar[float] = 0.02  # its few weights have far to go, and cannot overfit

    def network(self, shape: Shape, classes: int) -> Network:
        return Network(input_shape=shape, layers=(Dense(outputs=1 if classes == 2 else classes),))

    def initial_weights(self, network: Network, classes: int, generator: np.random.Generator) -> Weights:
        return {name: np.zeros(shape, np.float32) for name, shape in network.weight_shapes.items()}
