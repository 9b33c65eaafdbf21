"""The step's primitives in torch, for a GPU. None reads a value back, so a CUDA graph can replay a step."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch.nn import functional

from dpfair.data.features import Features, Images
from dpfair.engine.batch import Array
from dpfair.engine.device import Device, Repeated, Through
from dpfair.engine.gpu import updates
from dpfair.engine.gpu.replay import Replay
from dpfair.errors import UserError
from dpfair.models.network import Activation, Convolution, Shape

_UPLOAD_ROWS = 8192


@lru_cache(maxsize=1)
def _resident(features: Features, device: torch.device) -> torch.Tensor:
    """All examples, flattened, on the device. Images stay bytes."""
    images = isinstance(features, Images)
    table = torch.empty(
        len(features), math.prod(features.shape), dtype=torch.uint8 if images else torch.float32, device=device
    )
    for start in range(0, len(features), _UPLOAD_ROWS):
        rows = slice(start, start + _UPLOAD_ROWS)
        table[rows] = torch.tensor(
            features.pixels[rows] if isinstance(features, Images) else features.dense(rows)
        ).flatten(1)
    return table


def _as_images(values: torch.Tensor, shape: Shape) -> torch.Tensor:
    return values.reshape(-1, *shape).permute(0, 3, 1, 2)


def _as_filters(weights: torch.Tensor, layer: Convolution) -> torch.Tensor:
    return weights[:-1].reshape(layer.kernel, layer.kernel, -1, layer.outputs).permute(3, 2, 0, 1)


def _flattened(images: Sequence[torch.Tensor]) -> torch.Tensor:
    flat = [own.permute(0, 2, 3, 1).flatten(1) for own in images]
    return flat[0][None].contiguous() if len(flat) == 1 else torch.stack(flat)


class TorchDevice(Device):
    xp = torch
    working_set = 2**26
    out_of_memory = (MemoryError, torch.OutOfMemoryError)

    def __init__(self, name: str) -> None:
        self.name, self.place = f"torch:{name}", torch.device(name)
        if self.place.type == "cuda":
            if (self.place.index or 0) >= torch.cuda.device_count():
                raise UserError(f"device={name} was asked for, but torch sees no such GPU. Use device=cpu.")
            torch.cuda.set_device(self.place.index or 0)
            # TF32 would round the clipped sum differently from the norms, so that an example could pass its bound.
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
            torch.backends.cudnn.deterministic = True
        self._updates = updates.fused() if self.place.type == "cuda" else updates
        self._replay: Replay | None = None

    def put(self, array: np.ndarray) -> torch.Tensor:
        kind = torch.float32 if array.dtype.kind == "f" else torch.int64
        return torch.from_numpy(np.array(array, order="C")).to(self.place).to(kind)

    def get(self, array: Array) -> np.ndarray:
        return array.detach().to("cpu", copy=True).numpy()

    def inputs(self, features: Features, rows: Array, dense: bool = False) -> Array:
        self._table = _resident(features, self.place)  # a recorded graph needs it to stay where it is
        chosen = self._table[rows]
        return chosen / 255 if isinstance(features, Images) else chosen

    def squared_norms(self, values: Array) -> Array:
        return torch.linalg.vector_norm(values, dim=2).square()

    def affine(self, inputs: Array, weights: Array, activation: Activation, slot: Hashable) -> Array:
        return self.activate(torch.bmm(inputs, weights[:, :-1]), weights, activation, slot)

    def activate(self, outputs: Array, weights: Array, activation: Activation, slot: Hashable) -> Array:
        outputs += weights[:, -1:]
        if activation == "none":
            return outputs
        return outputs.tanh_() if activation == "tanh" else outputs.relu_()

    def loss_gradient(self, logits: Array, labels: Array, rows: Array) -> Array:
        own = labels[rows][..., None]
        if logits.shape[2] == 1:
            gradients = logits.sigmoid() - own
        else:
            gradients = logits.softmax(dim=2) - (own == torch.arange(logits.shape[2], device=self.place)).float()
        return torch.where((rows >= 0)[..., None], gradients, 0.0)

    def input_gradient(self, gradients: Array, weights: Array, slot: Hashable) -> Array:
        return torch.bmm(gradients, weights[:, :-1].mT)

    def through_activation(self, gradients: Array, outputs: Array, activation: Activation, slot: Hashable) -> Through:
        if activation == "tanh":
            torch.ops.aten.tanh_backward.grad_input(gradients, outputs, grad_input=gradients)
        elif activation == "relu":
            torch.ops.aten.threshold_backward.grad_input(gradients, outputs, 0, grad_input=gradients)
        return gradients, self.squared_norms(gradients), self.squared_norms(outputs)

    def weight_gradient(self, inputs: Array, gradients: Array, scales: Array, out: Array) -> None:
        gradients *= scales[..., None]
        out[:, :-1] = torch.bmm(inputs.mT, gradients)
        out[:, -1] = gradients.sum(dim=1)

    def convolve(self, inputs: Array, weights: Array, layer: Convolution, shape: Shape, slot: Hashable) -> Array:
        return _flattened(
            [
                functional.conv2d(_as_images(own, shape), _as_filters(matrix, layer), None, layer.stride, layer.padding)
                for own, matrix in zip(inputs, weights, strict=True)
            ]
        )

    def convolve_back(
        self, gradients: Array, weights: Array, layer: Convolution, shape: Shape, slot: Hashable
    ) -> Array:
        unseen = [(side + 2 * layer.padding - layer.kernel) % layer.stride for side in shape[:2]]
        output, sizes = layer.output_shape(shape), (layer.stride, layer.padding, unseen)
        return _flattened(
            [
                functional.conv_transpose2d(_as_images(own, output), _as_filters(matrix, layer), None, *sizes)
                for own, matrix in zip(gradients, weights, strict=True)
            ]
        )

    def example_gradients(
        self, inputs: Array, gradients: Array, layer: Convolution, shape: Shape, slot: Hashable
    ) -> Array:
        images = functional.pad(inputs.reshape(-1, *shape), (0, 0, *[layer.padding] * 4))
        windows = images.unfold(1, layer.kernel, layer.stride).unfold(2, layer.kernel, layer.stride)
        patches = windows.permute(0, 1, 2, 4, 5, 3).reshape(len(images), -1, layer.fan_in(shape))
        gradients = gradients.reshape(len(images), -1, layer.outputs)
        examples = torch.cat([torch.bmm(patches.mT, gradients), gradients.sum(dim=1, keepdim=True)], dim=1)
        return examples.unflatten(0, inputs.shape[:2])

    def silence(self, keep: Array, arrays: Sequence[Array]) -> None:
        dropped = ~keep[..., None]
        for array in arrays:
            array.masked_fill_(dropped, 0)

    def count(self, cells: Array, counted: Array, size: int) -> Array:
        hits = (cells[:, None] == torch.arange(size, device=self.place)[:, None]) & counted[:, None]
        return hits.sum(dim=2, dtype=torch.float32)

    def add_noise(self, values: Array, deviations: Array, keys: Array, position: int) -> None:
        self._updates.add_noise(values, deviations, keys, position)

    def update(self, weights: Array, gradients: Array, moments: Array | None, rates: Array, corrections: Array) -> None:
        if moments is None:
            weights.addcmul_(gradients, rates, value=-1)
        else:
            self._updates.adam(weights, gradients, moments, rates, corrections)

    def repeat(self, step: Repeated, rows: np.ndarray, *feeds: np.ndarray) -> None:
        if self._replay is None or self._replay.step is not step:
            self._replay = Replay(step, record=self.place.type == "cuda" and step.replayable)
        self._replay.run(self.put(rows), *map(self.put, feeds))
