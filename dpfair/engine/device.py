"""The primitives that the step is written in. Each kind of device implements them, and one test suite holds both."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from types import ModuleType
from typing import Protocol

import numpy as np

from dpfair.data.features import Features
from dpfair.engine.batch import Array
from dpfair.models.network import Activation, Convolution, Shape

Through = tuple[Array, Array, Array]  # gradients, their squared norms, and those of the activation's outputs


class Repeated(Protocol):
    replayable: bool  # whether a call may be recorded as a CUDA graph

    def __call__(self, rows: Array, keys: Array, divisors: Array, rates: Array, corrections: Array) -> None: ...

    def finish(self) -> None: ...


class Device(ABC):
    """Arrays have a leading axis of runs. A weight matrix's last row is its bias. A row number of -1 is padding.

    A result that is asked for with a `slot` lives until the next call with that slot.
    """

    xp: ModuleType
    name: str
    working_set: int  # how many floats are worth having in flight at once
    out_of_memory: tuple[type[Exception], ...] = (MemoryError,)

    @abstractmethod
    def put(self, array: np.ndarray) -> Array:
        """A copy on the device. Floats become float32."""

    @abstractmethod
    def get(self, array: Array) -> np.ndarray:
        """A copy on the host."""

    @abstractmethod
    def inputs(self, features: Features, rows: Array, dense: bool = False) -> Array:
        """The examples, flattened. Unless `dense`, they may come in a form that only this device's methods read."""

    @abstractmethod
    def squared_norms(self, values: Array) -> Array:
        """Of each example."""

    @abstractmethod
    def affine(self, inputs: Array, weights: Array, activation: Activation, slot: Hashable) -> Array:
        """A dense layer's outputs."""

    @abstractmethod
    def activate(self, outputs: Array, weights: Array, activation: Activation, slot: Hashable) -> Array:
        """Add the bias and apply the activation. It may overwrite `outputs`."""

    @abstractmethod
    def loss_gradient(self, logits: Array, labels: Array, rows: Array) -> Array:
        """Each example's cross-entropy gradient; 0 for padding. `labels` are those of the whole table."""

    @abstractmethod
    def input_gradient(self, gradients: Array, weights: Array, slot: Hashable) -> Array:
        """Pull gradients back through a dense layer's weights."""

    @abstractmethod
    def through_activation(self, gradients: Array, outputs: Array, activation: Activation, slot: Hashable) -> Through:
        """Pull gradients back through an activation. It may overwrite them."""

    @abstractmethod
    def weight_gradient(self, inputs: Array, gradients: Array, scales: Array, out: Array) -> None:
        """The sum over examples of a dense layer's scaled gradients. It may overwrite `gradients`."""

    @abstractmethod
    def convolve(self, inputs: Array, weights: Array, layer: Convolution, shape: Shape, slot: Hashable) -> Array:
        """A convolution's flattened outputs, without the bias, for flattened inputs of `shape`."""

    @abstractmethod
    def convolve_back(
        self, gradients: Array, weights: Array, layer: Convolution, shape: Shape, slot: Hashable
    ) -> Array:
        """Pull gradients back through a convolution's weights."""

    @abstractmethod
    def example_gradients(
        self, inputs: Array, gradients: Array, layer: Convolution, shape: Shape, slot: Hashable
    ) -> Array:
        """Each example's gradient of a convolution's weight matrix, as (runs, examples, fan in + 1, outputs)."""

    @abstractmethod
    def silence(self, keep: Array, arrays: Sequence[Array]) -> None:
        """Zero the examples that are not kept, in place, so that nothing non-finite reaches a sum."""

    @abstractmethod
    def count(self, cells: Array, counted: Array, size: int) -> Array:
        """How many of the counted examples fall in each cell, as (runs, size). Other cells are ignored."""

    @abstractmethod
    def add_noise(self, values: Array, deviations: Array, keys: Array, position: int) -> None:
        """Add each run's counter-based normal noise to a (runs, size) array."""

    @abstractmethod
    def update(self, weights: Array, gradients: Array, moments: Array | None, rates: Array, corrections: Array) -> None:
        """One step of Adam on (runs, size) arrays, or of plain descent if there are no moments."""

    @abstractmethod
    def repeat(self, step: Repeated, rows: np.ndarray, *feeds: np.ndarray) -> None:
        """Call `step(rows[i], *(feed[i] for feed in feeds))` and `step.finish()` for each i.

        Padding may be cut or added.
        """


def open_device(name: str) -> Device:
    """`cpu`, `cuda` or `cuda:N`. `torch:cpu` runs the GPU's code on the CPU, to test it there."""
    if name == "cpu":
        from dpfair.engine.cpu.device import CpuDevice

        return CpuDevice()
    from dpfair.engine.gpu.device import TorchDevice

    return TorchDevice(name.removeprefix("torch:"))
