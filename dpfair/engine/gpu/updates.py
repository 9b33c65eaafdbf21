"""Noise and Adam in plain torch calls: the same numbers as the CPU's kernels and the fused ones, up to rounding."""

import math
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch

from dpfair.engine.constants import BETA1, BETA2, EPSILON, SPLITMIX

_GAMMA, _FIRST, _SECOND = (constant - 2**64 for constant in SPLITMIX)  # torch's integers are signed


def fused() -> ModuleType:
    """The Triton kernels where torch came with Triton, and else this module."""
    return import_module("dpfair.engine.gpu.fused") if find_spec("triton") else sys.modules[__name__]


def _shifted(state: torch.Tensor, bits: int) -> torch.Tensor:
    return (state >> bits) & (2 ** (64 - bits) - 1)


def add_noise(values: torch.Tensor, deviations: torch.Tensor, keys: torch.Tensor, position: int) -> None:
    size = values.shape[1]
    state = keys[:, None] + torch.arange(position, position + size - size // 2, device=values.device) * _GAMMA
    state = (state ^ _shifted(state, 30)) * _FIRST
    state = (state ^ _shifted(state, 27)) * _SECOND
    state = state ^ _shifted(state, 31)
    radius = (-2 * ((_shifted(state, 33).float() + 0.5) * 2.0**-31).log()).sqrt() * deviations
    angle = state.int().float() * (math.pi * 2.0**-32)
    values[:, : size - size // 2] += radius * angle.sin()
    values[:, size - size // 2 :] += (radius * angle.cos() * (1 - 2 * (state & 1)))[:, : size // 2]


def adam(
    weights: torch.Tensor,
    gradients: torch.Tensor,
    moments: torch.Tensor,
    rates: torch.Tensor,
    corrections: torch.Tensor,
) -> None:
    mean, square = moments
    mean.lerp_(gradients, 1 - BETA1)
    square.mul_(BETA2).addcmul_(gradients, gradients, value=1 - BETA2)
    weights.addcdiv_(mean * (rates * corrections), square.sqrt().add_(EPSILON * corrections), value=-1)
