"""A multilayer perceptron."""

import math
from typing import Literal

import numpy as np

from dpfair.config import Count
from dpfair.models.model import Model
from dpfair.models.network import Dense, Network, Shape, Weights


class MLP(Model):
    """Fully connected layers."""

    hidden: tuple[Count, ...]
    """The widths of the hidden layers."""
    activation: Literal["tanh", "relu"]
    """The function after each hidden layer."""
    init: Literal["torch", "glorot"]
    """The initial weights: PyTorch's default, or Keras's (Glorot weights and zero biases)."""
    single_logit: bool
    """With two classes, end in one sigmoid unit instead of a logit per class."""

    def network(self, shape: Shape, classes: int) -> Network:
        body = (Dense(outputs=width, activation=self.activation) for width in self.hidden)
        head = Dense(outputs=1 if self.single_logit and classes == 2 else classes)
        return Network(input_shape=shape, layers=(*body, head))

    def initial_weights(self, network: Network, classes: int, generator: np.random.Generator) -> Weights:
        weights = super().initial_weights(network, classes, generator)
        if self.init == "glorot":
            for matrix in weights.values():
                fan_in, fan_out = len(matrix) - 1, matrix.shape[1]
                matrix *= math.sqrt(6 * fan_in / (fan_in + fan_out))
                matrix[-1] = 0
        return weights
