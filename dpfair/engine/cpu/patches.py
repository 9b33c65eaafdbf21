"""Convolutions on a CPU, as matrix products that read each patch where it lies.

Entry k of patch m of a flattened image is `image[starts[m] + offsets[k]]`. The forward pass, the backward pass and
the per-example weight gradient are all this one product; the last merely swaps `starts` and `offsets`.
"""

from functools import cache

import numpy as np

from dpfair.engine.cpu.kernels import kernel
from dpfair.engine.cpu.lanes import WIDTH, load, splat, store
from dpfair.models.network import Convolution, Shape

Patches = tuple[np.ndarray, np.ndarray, np.ndarray]  # flattened images, starts, offsets


@kernel
def product(images: np.ndarray, starts: np.ndarray, offsets: np.ndarray, matrices: np.ndarray, out: np.ndarray) -> None:
    """`out[i, m] = patch m of image i @ its matrix`, where consecutive images share the matrices equally."""
    width, last = out.shape[2], len(starts) - 1
    for i in range(len(images)):
        image, source = images[i], i // (len(images) // len(matrices)) * matrices.shape[1] * width
        for m in range(0, len(starts), 8):
            # Eight independent sums keep the multipliers busy. A short last tile repeats its last patch.
            tile = m, min(m + 1, last), min(m + 2, last), min(m + 3, last)
            rest = min(m + 4, last), min(m + 5, last), min(m + 6, last), min(m + 7, last)
            p0, p1, p2, p3 = (
                image[starts[tile[0]] :],
                image[starts[tile[1]] :],
                image[starts[tile[2]] :],
                image[starts[tile[3]] :],
            )
            p4, p5, p6, p7 = (
                image[starts[rest[0]] :],
                image[starts[rest[1]] :],
                image[starts[rest[2]] :],
                image[starts[rest[3]] :],
            )
            for lane in range(0, width, WIDTH):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
                for k in range(len(offsets)):
                    at, row = offsets[k], load(matrices, source + k * width + lane, width - lane)
                    s0, s1 = s0 + splat(p0[at]) * row, s1 + splat(p1[at]) * row
                    s2, s3 = s2 + splat(p2[at]) * row, s3 + splat(p3[at]) * row
                    s4, s5 = s4 + splat(p4[at]) * row, s5 + splat(p5[at]) * row
                    s6, s7 = s6 + splat(p6[at]) * row, s7 + splat(p7[at]) * row
                sums, patches = (s0, s1, s2, s3, s4, s5, s6, s7), tile + rest
                for j in range(8):
                    store(out, (i * out.shape[1] + patches[j]) * width + lane, width - lane, sums[j])


def of_inputs(inputs: np.ndarray, layer: Convolution, shape: Shape) -> Patches:
    images = inputs.reshape(-1, *shape)
    if layer.padding:
        images = np.pad(images, [(0, 0), (layer.padding,) * 2, (layer.padding,) * 2, (0, 0)])
    positions = layer.output_shape(shape)[:2]
    return images.reshape(len(images), -1), *_tables(images.shape[1:], positions, layer.kernel, layer.stride, 0)


def canvas_shape(layer: Convolution, shape: Shape) -> Shape:
    return (*(side + 2 * layer.padding + layer.kernel - 1 for side in shape[:2]), layer.outputs)


def of_gradients(gradients: np.ndarray, canvas: np.ndarray, layer: Convolution, shape: Shape) -> Patches:
    """Spread the output gradients over a canvas, where the mirrored kernel's convolution gives the input gradients."""
    height, width, _ = output = layer.output_shape(shape)
    margin, stride = layer.kernel - 1, layer.stride
    canvas[...] = 0
    canvas[:, margin::stride, margin::stride][:, :height, :width] = gradients.reshape(-1, *output)
    return canvas.reshape(len(canvas), -1), *_tables(canvas.shape[1:], shape[:2], layer.kernel, 1, layer.padding)


@cache
def _tables(shape: Shape, positions: Shape, size: int, stride: int, first: int) -> tuple[np.ndarray, np.ndarray]:
    index = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
    starts = index[first::stride, first::stride, 0][: positions[0], : positions[1]]
    return starts.flatten(), index[:size, :size].flatten()
