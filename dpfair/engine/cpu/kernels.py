"""Fused CPU passes over a stack's activations. Arrays are contiguous float32 of shape (runs, examples, width).

A row number of -1 is padding.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import njit

from dpfair.engine.cpu.lanes import WIDTH, load, prefetch, splat, store, total, where_positive

NONE, TANH, RELU = range(3)
_AHEAD = 12  # rows between asking for one and needing it
_NEGLIGIBLE = np.float32(1e-15)  # smaller gradients would turn denormal, which many processors crawl through


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile on first use, and keep the result on disk where a folder can be written."""
    relaxed = {"contract", "reassoc", "arcp", "nsz"}  # no "nnan" or "ninf": the step must see non-finite values
    try:
        return njit(function, cache=True, error_model="numpy", fastmath=relaxed)
    except RuntimeError:
        return njit(function, error_model="numpy", fastmath=relaxed)


@kernel
def sparse_product(
    columns: np.ndarray, values: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    runs, examples, width = out.shape
    slots, whole, flat = columns.shape[1], width - width % (2 * WIDTH), rows.ravel()
    for run in range(runs):
        source = run * weights.shape[1] * width
        for index in range(run * examples, (run + 1) * examples):
            coming = flat[min(index + _AHEAD, len(flat) - 1)] * slots
            for line in range(0, slots + WIDTH - 1, WIDTH):
                prefetch(columns, coming + line)
                prefetch(values, coming + line)
            row = np.uintp(max(flat[index], 0))
            filled = slots if flat[index] >= 0 else 0
            for lane in range(0, whole, 2 * WIDTH):
                left = right = splat(0)
                for slot in range(filled):
                    at, value = source + columns[row, slot] * width + lane, splat(values[row, slot])
                    left = left + value * load(weights, at, WIDTH)
                    right = right + value * load(weights, at + WIDTH, WIDTH)
                store(out, index * width + lane, WIDTH, left)
                store(out, index * width + lane + WIDTH, WIDTH, right)
            for lane in range(whole, width, WIDTH):
                rest = splat(0)
                for slot in range(filled):
                    at = source + columns[row, slot] * width + lane
                    rest = rest + splat(values[row, slot]) * load(weights, at, width - lane)
                store(out, index * width + lane, width - lane, rest)


@kernel
def sparse_gradient(
    columns: np.ndarray,
    values: np.ndarray,
    offset: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write inputs.T @ gradients above the bias row of `out`, which already holds the gradients' sum.

    `sums` is scratch space whose rows are whole vectors, because overlapping partial stores stall the processor.
    """
    runs, examples, width = gradients.shape
    inputs, stride = sums.shape
    for run in range(runs):
        target = run * (inputs + 1) * width
        for lane in range(0, width, WIDTH):
            bias = load(out, target + inputs * width + lane, width - lane)
            for column in range(inputs):
                store(sums, column * stride + lane, WIDTH, splat(offset[column]) * bias)
        for example in range(examples):
            row = rows[run, example]
            if row < 0:
                continue
            for lane in range(0, width, WIDTH):
                gradient = load(gradients, (run * examples + example) * width + lane, width - lane)
                for slot in range(columns.shape[1]):
                    at = columns[row, slot] * stride + lane
                    store(sums, at, WIDTH, load(sums, at, WIDTH) + splat(values[row, slot]) * gradient)
        for column in range(inputs):
            for lane in range(0, width, WIDTH):
                store(out, target + column * width + lane, width - lane, load(sums, column * stride + lane, WIDTH))


@kernel
def add_bias(outputs: np.ndarray, bias: np.ndarray, rectify: bool, out: np.ndarray) -> None:
    """Add the last row of each run's `bias` matrix, and apply ReLU if asked."""
    runs, examples, width = outputs.shape
    for run in range(runs):
        source = ((run + 1) * bias.shape[1] - 1) * width
        for example in range(examples):
            start = (run * examples + example) * width
            for lane in range(0, width, WIDTH):
                value = load(outputs, start + lane, width - lane) + load(bias, source + lane, width - lane)
                store(out, start + lane, width - lane, where_positive(value, value) if rectify else value)


@kernel
def through_activation(
    gradients: np.ndarray, outputs: np.ndarray, activation: int, out: np.ndarray, squares: np.ndarray
) -> None:
    """Pull `gradients` back through the activation, and put the squared norms of them and of `outputs` in `squares`."""
    runs, examples, width = gradients.shape
    for run in range(runs):
        for example in range(examples):
            start = (run * examples + example) * width
            gradient_sum = output_sum = splat(0)
            for lane in range(0, width, WIDTH):
                gradient, output = (
                    load(gradients, start + lane, width - lane),
                    load(outputs, start + lane, width - lane),
                )
                if activation == TANH:
                    gradient = gradient * (splat(1) - output * output)
                elif activation == RELU:
                    gradient = where_positive(output, gradient)
                store(out, start + lane, width - lane, gradient)
                gradient_sum = gradient_sum + gradient * gradient
                output_sum = output_sum + output * output
            squares[0, run, example] = total(gradient_sum)
            squares[1, run, example] = total(output_sum)


@kernel
def squared_norms(values: np.ndarray, out: np.ndarray) -> None:
    runs, examples, width = values.shape
    for run in range(runs):
        for example in range(examples):
            running = splat(0)
            for lane in range(0, width, WIDTH):
                value = load(values, (run * examples + example) * width + lane, width - lane)
                running = running + value * value
            out[run, example] = total(running)


@kernel
def scale_and_sum(gradients: np.ndarray, scales: np.ndarray, scaled: np.ndarray, out: np.ndarray) -> None:
    """Scale each example's gradient into `scaled`, and write their sum to the bias row of `out`."""
    runs, examples, width = gradients.shape
    for run in range(runs):
        for lane in range(0, width, WIDTH):
            running = splat(0)
            for example in range(examples):
                at = (run * examples + example) * width + lane
                value = load(gradients, at, width - lane) * splat(scales[run, example])
                store(scaled, at, width - lane, value)
                running = running + value
            store(out, ((run + 1) * out.shape[1] - 1) * width + lane, width - lane, running)


@kernel
def loss_gradient(logits: np.ndarray, labels: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Each example's cross-entropy gradient: its probabilities less its one-hot label."""
    runs, examples, width = logits.shape
    one = np.float32(1)
    for run in range(runs):
        for example in range(examples):
            if rows[run, example] < 0:
                for k in range(width):
                    out[run, example, k] = 0
                continue
            label = labels[rows[run, example]]
            if width <= 2:
                margin = logits[run, example, width - 1] - (logits[run, example, 0] if width == 2 else np.float32(0))
                sign = np.float32(2 * label - 1)
                miss = one / (one + math.exp(sign * margin))
                miss = np.float32(0) if miss < _NEGLIGIBLE else sign * miss
                out[run, example, 0] = miss
                out[run, example, width - 1] = -miss
                continue
            largest, norm = logits[run, example, 0], np.float32(0)
            for k in range(width):
                largest = max(largest, logits[run, example, k])
            for k in range(width):
                out[run, example, k] = math.exp(logits[run, example, k] - largest)
                norm += out[run, example, k]
            for k in range(width):
                miss = out[run, example, k] / norm - np.float32(k == label)
                out[run, example, k] = 0 if abs(miss) < _NEGLIGIBLE else miss


@kernel
def count(cells: np.ndarray, counted: np.ndarray, out: np.ndarray) -> None:
    tally = np.zeros(out.shape, np.int32)
    for run in range(cells.shape[0]):
        for example in range(cells.shape[1]):
            if 0 <= cells[run, example] < out.shape[1]:
                tally[run, cells[run, example]] += counted[run, example]
        for cell in range(out.shape[1]):
            out[run, cell] = tally[run, cell]
