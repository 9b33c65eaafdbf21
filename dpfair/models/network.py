"""The networks that the fast engine knows, as plain data."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from dpfair.config import Config, Count

Activation = Literal["tanh", "relu", "none"]
Shape = tuple[int, ...]
Weights = dict[str, np.ndarray]


class Dense(Config):
    """A linear layer over its flattened input, and the activation after it."""

    kind: Literal["dense"] = "dense"
    outputs: Count
    activation: Activation = "none"
    bias: bool = True

    def fan_in(self, shape: Shape) -> int:
        return math.prod(shape)

    def output_shape(self, shape: Shape) -> Shape:
        return (self.outputs,)


class Convolution(Config):
    """A square convolution over a (height, width, channels) input, and the activation after it."""

    kind: Literal["convolution"] = "convolution"
    outputs: Count
    activation: Activation = "none"
    bias: bool = True
    kernel: Count = 3
    stride: Count = 1
    padding: int = Field(0, ge=0)

    def fan_in(self, shape: Shape) -> int:
        return self.kernel**2 * shape[-1]

    def output_shape(self, shape: Shape) -> Shape:
        return (*((side + 2 * self.padding - self.kernel) // self.stride + 1 for side in shape[:2]), self.outputs)


Layer = Dense | Convolution


class Network(Config):
    """A chain of layers that ends in a logit per class, or in one logit for two classes.

    Layer i's weights are one matrix named `layer{i}`, of shape (fan in + 1, outputs), whose last row is the bias.
    """

    input_shape: Shape
    layers: tuple[Annotated[Layer, Field(discriminator="kind")], ...] = Field(min_length=1)

    def walk(self) -> Iterator[tuple[Layer, Shape]]:
        """Each layer with the shape of its input."""
        shape = self.input_shape
        for layer in self.layers:
            yield layer, shape
            shape = layer.output_shape(shape)

    @property
    def weight_shapes(self) -> dict[str, tuple[int, int]]:
        return {f"layer{i}": (layer.fan_in(shape) + 1, layer.outputs) for i, (layer, shape) in enumerate(self.walk())}

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.weight_shapes.values())

    @property
    def units(self) -> int:
        """How many activations one example has."""
        return sum(math.prod(layer.output_shape(shape)) for layer, shape in self.walk())

    @property
    def products(self) -> list[int]:
        """Each layer's multiplications for one example."""
        return [layer.fan_in(shape) * math.prod(layer.output_shape(shape)) for layer, shape in self.walk()]
