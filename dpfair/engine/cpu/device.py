"""The step's primitives on a CPU: NumPy's matrix products and numba's fused passes, in buffers that stay in cache."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from dpfair.data.features import Features, SparseRows
from dpfair.engine.batch import Array
from dpfair.engine.cpu import kernels, patches, updates
from dpfair.engine.cpu.lanes import WIDTH
from dpfair.engine.device import Device, Repeated, Through
from dpfair.models.network import Activation, Convolution, Shape

_ACTIVATIONS = {"none": kernels.NONE, "tanh": kernels.TANH, "relu": kernels.RELU}


@dataclass(slots=True)
class _Chosen:
    """Rows of a sparse table, read where they lie."""

    table: SparseRows
    rows: np.ndarray


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty float32 array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + WIDTH, np.float32)
    start = -memory.ctypes.data % (4 * WIDTH) // 4
    return memory[start : start + size].reshape(shape)


class CpuDevice(Device):
    xp = np
    name = "cpu"
    working_set = 2**18

    def __init__(self) -> None:
        self._buffers: dict[Hashable, np.ndarray] = {}

    def _buffer(self, slot: Hashable, *shape: int) -> np.ndarray:
        size, buffer = math.prod(shape), self._buffers.get(slot)
        if buffer is None or len(buffer) < size:
            buffer = self._buffers[slot] = _aligned((size + size // 8,))
        return buffer[:size].reshape(shape)

    def _target(self, source: np.ndarray, slot: Hashable) -> np.ndarray:
        """Where a pass over `source` writes. In place, short rows would each wait for the store of the one before."""
        return source if source.shape[2] % WIDTH == 0 else self._buffer((slot, "again"), *source.shape)

    def put(self, array: np.ndarray) -> np.ndarray:
        if array.dtype.kind != "f":
            return array.copy()
        copy = _aligned(array.shape)
        copy[...] = array
        return copy

    def get(self, array: Array) -> np.ndarray:
        return np.array(array)

    def inputs(self, features: Features, rows: Array, dense: bool = False) -> Array:
        # Past a quarter full, a matrix product on the whole row beats adding up its entries.
        if (
            not dense
            and isinstance(features, SparseRows)
            and features.columns.shape[1] <= max(features.shape[0] // 4, 32)
        ):
            return _Chosen(features, rows)
        return features.dense(rows.ravel()).reshape(*rows.shape, -1)

    def squared_norms(self, values: Array) -> np.ndarray:
        if isinstance(values, _Chosen):
            return values.table.squared_norms.take(values.rows)
        out = np.empty(values.shape[:2], np.float32)
        kernels.squared_norms(values, out)
        return out

    def affine(self, inputs: Array, weights: Array, activation: Activation, slot: Hashable) -> np.ndarray:
        if not isinstance(inputs, _Chosen):
            out = np.matmul(inputs, weights[:, :-1], out=self._buffer(slot, *inputs.shape[:2], weights.shape[2]))
        else:
            table, out = inputs.table, self._buffer(slot, *inputs.rows.shape, weights.shape[2])
            kernels.sparse_product(table.columns, table.values, inputs.rows, weights, out)
            if table.has_offset:
                weights = weights[:, -1:] + table.offset[None] @ weights[:, :-1]
        return self.activate(out, weights, activation, slot)

    def activate(self, outputs: Array, weights: Array, activation: Activation, slot: Hashable) -> np.ndarray:
        out = self._target(outputs, slot)
        kernels.add_bias(outputs, weights, activation == "relu", out)
        return np.tanh(out, out=out) if activation == "tanh" else out

    def loss_gradient(self, logits: Array, labels: Array, rows: Array) -> np.ndarray:
        out = np.empty_like(logits)
        kernels.loss_gradient(logits, labels, rows, out)
        return out

    def input_gradient(self, gradients: Array, weights: Array, slot: Hashable) -> np.ndarray:
        out = self._buffer(slot, *gradients.shape[:2], weights.shape[1] - 1)
        return np.matmul(gradients, weights[:, :-1].mT, out=out)

    def through_activation(self, gradients: Array, outputs: Array, activation: Activation, slot: Hashable) -> Through:
        out, squares = self._target(gradients, slot), np.empty((2, *gradients.shape[:2]), np.float32)
        kernels.through_activation(gradients, outputs, _ACTIVATIONS[activation], out, squares)
        return out, squares[0], squares[1]

    def weight_gradient(self, inputs: Array, gradients: Array, scales: Array, out: Array) -> None:
        scaled = self._target(gradients, "scaled")
        kernels.scale_and_sum(gradients, scales, scaled, out)
        if isinstance(inputs, _Chosen):
            table = inputs.table
            sums = self._buffer("sums", len(table.offset), -(-out.shape[2] // WIDTH) * WIDTH)
            kernels.sparse_gradient(table.columns, table.values, table.offset, inputs.rows, scaled, sums, out)
        else:
            np.matmul(inputs.mT, scaled, out=out[:, :-1])

    def convolve(self, inputs: Array, weights: Array, layer: Convolution, shape: Shape, slot: Hashable) -> Array:
        images, starts, offsets = patches.of_inputs(inputs, layer, shape)
        out = self._buffer(slot, len(images), len(starts), layer.outputs)
        patches.product(images, starts, offsets, weights, out)
        return out.reshape(*inputs.shape[:2], -1)

    def convolve_back(
        self, gradients: Array, weights: Array, layer: Convolution, shape: Shape, slot: Hashable
    ) -> Array:
        runs, examples = gradients.shape[:2]
        canvas = self._buffer((slot, "canvas"), runs * examples, *patches.canvas_shape(layer, shape))
        images, starts, offsets = patches.of_gradients(gradients, canvas, layer, shape)
        mirrored = weights[:, :-1].reshape(runs, layer.kernel**2, shape[2], -1)[:, ::-1].mT
        out = self._buffer(slot, len(images), len(starts), shape[2])
        patches.product(images, starts, offsets, self.put(mirrored).reshape(runs, -1, shape[2]), out)
        return out.reshape(runs, examples, -1)

    def example_gradients(
        self, inputs: Array, gradients: Array, layer: Convolution, shape: Shape, slot: Hashable
    ) -> Array:
        images, starts, offsets = patches.of_inputs(inputs, layer, shape)
        gradients = gradients.reshape(len(images), len(starts), layer.outputs)
        out = self._buffer(slot, len(images), len(offsets) + 1, layer.outputs)
        patches.product(images, offsets, starts, gradients, out)
        np.matmul(np.ones(len(starts), np.float32), gradients, out=out[:, -1])
        return out.reshape(*inputs.shape[:2], *out.shape[1:])

    def silence(self, keep: Array, arrays: Sequence[Array]) -> None:
        if keep.all():
            return
        for array in arrays:
            if isinstance(array, _Chosen):
                array.rows = np.where(keep, array.rows, -1)
            else:
                array[~keep] = 0

    def count(self, cells: Array, counted: Array, size: int) -> np.ndarray:
        out = np.empty((len(cells), size), np.float32)
        kernels.count(cells.astype(np.int32, copy=False), counted, out)
        return out

    def add_noise(self, values: Array, deviations: Array, keys: Array, position: int) -> None:
        updates.add_noise(values, deviations, keys, position)

    def update(self, weights: Array, gradients: Array, moments: Array | None, rates: Array, corrections: Array) -> None:
        if moments is None:
            updates.descend(weights, gradients, rates)
        else:
            updates.adam(weights, gradients, moments, rates, corrections)

    def repeat(self, step: Repeated, rows: np.ndarray, *feeds: np.ndarray) -> None:
        widths = (rows.max(axis=1) >= 0).sum(axis=1).clip(min=1).tolist()
        with np.errstate(all="ignore"):  # a run that diverges is a result
            for batch, width, *feed in zip(rows, widths, *feeds, strict=True):
                step(np.ascontiguousarray(batch[:, :width]), *feed)
                step.finish()
