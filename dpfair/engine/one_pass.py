"""Per-example gradient norms and their scaled sum, from one backward pass."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from dpfair.data.features import Features
from dpfair.engine.batch import Array
from dpfair.engine.device import Device
from dpfair.engine.stages import stage_of
from dpfair.models.network import Network, Weights


class Learner(Protocol):
    """A stack of models that can weigh each example's gradient. Its arrays have a leading axis of runs."""

    weights: dict[str, Array]
    gradients: dict[str, Array]
    replayable: bool  # whether a step may be recorded as a CUDA graph
    outputs: int  # logits per example
    prediction_rows: int  # how many rows to predict at once

    def forward(self, rows: Array, keys: Array | None) -> Array:
        """The logits. `keys` seed any randomness of the model in training, and are None in prediction."""

    def backward(self, gradients: Array, norms: bool) -> Array | None:
        """Take each example's logit gradients, and return its squared gradient norm if `norms` is set."""

    def accumulate(self, scales: Array, keep: Array | None) -> None:
        """Fill `gradients` with the scaled sum over the examples that are kept."""

    def constrain(self) -> None:
        """Clear the noised gradients of whatever is not a parameter."""


class OnePass:
    """The fast learner, for any `Network`."""

    replayable = True

    def __init__(self, device: Device, features: Features, network: Network, weights: Sequence[Weights]) -> None:
        self.device, self.features, self.network = device, features, network
        self.weights = {name: device.put(np.stack([own[name] for own in weights])) for name in network.weight_shapes}
        self.gradients = {name: device.put(np.zeros(matrix.shape)) for name, matrix in self.weights.items()}
        self._stages = [
            stage_of(device, layer, name, shape)
            for name, (layer, shape) in zip(self.weights, network.walk(), strict=True)
        ]
        self.outputs = network.layers[-1].outputs
        self.prediction_rows = max(device.working_set // network.units, 32)
        self._matrices = list(self.weights.values())
        self._biasless = [
            out for out, layer in zip(self.gradients.values(), network.layers, strict=True) if not layer.bias
        ]

    def forward(self, rows: Array, keys: Array | None) -> Array:
        values = self.device.inputs(self.features, rows, dense=self.network.layers[0].kind != "dense")
        for stage, weights in zip(self._stages, self._matrices, strict=True):
            values = stage.forward(values, weights)
        return values

    def backward(self, gradients: Array, norms: bool) -> Array | None:
        device, total = self.device, 0.0
        of_gradients = device.squared_norms(gradients) if norms else None
        for index in reversed(range(len(self._stages))):
            stage = self._stages[index]
            gradients = stage.backward(gradients, self._matrices[index], first=index == 0)
            if index:
                activation = self._stages[index - 1].layer.activation
                gradients, below, of_inputs = device.through_activation(gradients, stage.inputs, activation, index)
            else:
                below, of_inputs = None, device.squared_norms(stage.inputs) if norms else None
            if norms:
                total = total + stage.squared_norms(of_gradients, of_inputs)
            of_gradients = below
        return total if norms else None

    def accumulate(self, scales: Array, keep: Array | None) -> None:
        if keep is not None:
            self.device.silence(keep, [array for stage in self._stages for array in stage.held()])
        for stage, out in zip(self._stages, self.gradients.values(), strict=True):
            stage.accumulate(scales, out)

    def constrain(self) -> None:
        for gradient in self._biasless:
            gradient[:, -1] = 0
