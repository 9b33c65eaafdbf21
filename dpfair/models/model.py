"""The base of the `model` group."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from dpfair.config import Choice
from dpfair.models.network import Network, Shape, Weights


class Model(Choice):
    """An option of the `model` group. To give a torch module, subclass `dpfair.models.module.TorchModel`."""

    plain_rate: ClassVar[float] = 0.003  # the learning rate where `optimizer.lr` is null

    @abstractmethod
    def network(self, shape: Shape, classes: int) -> Network | None:
        """The layers for examples of this shape, or None for a module that the fast engine does not know."""

    def initial_weights(self, network: Network, classes: int, generator: np.random.Generator) -> Weights:
        """PyTorch's default: weights and biases uniform within 1 / sqrt(fan in)."""
        return {
            name: (generator.uniform(-1, 1, shape) / math.sqrt(shape[0] - 1)).astype(np.float32)
            for name, shape in network.weight_shapes.items()
        }
