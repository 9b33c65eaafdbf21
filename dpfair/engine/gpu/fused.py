"""Noise and Adam as Triton kernels: one pass over the parameters each, where torch calls would make dozens."""

import math

import torch
import triton
import triton.language as tl

from dpfair.engine import constants

_GAMMA, _FIRST, _SECOND = (tl.constexpr(constant) for constant in constants.SPLITMIX)
_BETA1, _BETA2, _EPSILON = (tl.constexpr(value) for value in (constants.BETA1, constants.BETA2, constants.EPSILON))
_RADIANS = tl.constexpr(math.pi * 2.0**-32)
_BLOCK = tl.constexpr(1024)


@triton.jit(do_not_specialize=["size", "position"])
def noise_kernel(
    values: tl.tensor, deviations: tl.tensor, keys: tl.tensor, size: tl.tensor, position: tl.tensor
) -> None:
    run, pair = tl.program_id(1).to(tl.int64), tl.program_id(0) * _BLOCK + tl.arange(0, _BLOCK)
    state = tl.load(keys + run).to(tl.uint64, bitcast=True) + (position + pair).to(tl.uint64) * _GAMMA
    state = (state ^ (state >> 30)) * _FIRST
    state = (state ^ (state >> 27)) * _SECOND
    state = state ^ (state >> 31)
    uniform = ((state >> 33).to(tl.float32) + 0.5) / 2147483648.0
    radius = tl.sqrt(tl.abs(2 * tl.log(uniform))) * tl.load(deviations + run)
    low = state.to(tl.int32)
    angle = low.to(tl.float32) * _RADIANS
    front, in_front = values + run * size + pair, pair < size - size // 2
    back, in_back = front + (size - size // 2), pair < size // 2
    tl.store(front, tl.load(front, in_front) + radius * tl.sin(angle), in_front)
    tl.store(back, tl.load(back, in_back) + radius * tl.cos(angle) * (1 - 2 * (low & 1)).to(tl.float32), in_back)


@triton.jit(do_not_specialize=["size"])
def adam_kernel(
    weights: tl.tensor,
    gradients: tl.tensor,
    means: tl.tensor,
    squares: tl.tensor,
    rates: tl.tensor,
    corrections: tl.tensor,
    size: tl.tensor,
) -> None:
    run, index = tl.program_id(1).to(tl.int64), tl.program_id(0) * _BLOCK + tl.arange(0, _BLOCK)
    at, inside, correction = run * size + index, index < size, tl.load(corrections + run)
    gradient = tl.load(gradients + at, inside)
    mean = _BETA1 * tl.load(means + at, inside) + (1 - _BETA1) * gradient
    square = _BETA2 * tl.load(squares + at, inside) + (1 - _BETA2) * gradient * gradient
    change = tl.load(rates + run) * correction * mean / (tl.sqrt(square) + _EPSILON * correction)
    tl.store(means + at, mean, inside)
    tl.store(squares + at, square, inside)
    tl.store(weights + at, tl.load(weights + at, inside) - change, inside)


def add_noise(values: torch.Tensor, deviations: torch.Tensor, keys: torch.Tensor, position: int) -> None:
    runs, size = values.shape
    noise_kernel[triton.cdiv(size, 2 * _BLOCK.value), runs](values, deviations.contiguous(), keys, size, position)


def adam(
    weights: torch.Tensor,
    gradients: torch.Tensor,
    moments: torch.Tensor,
    rates: torch.Tensor,
    corrections: torch.Tensor,
) -> None:
    runs, size = weights.shape
    adam_kernel[triton.cdiv(size, _BLOCK.value), runs](weights, gradients, *moments, rates, corrections, size)
