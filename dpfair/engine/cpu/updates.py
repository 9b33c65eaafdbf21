"""Fused CPU passes over a stack's parameters. Arrays are contiguous float32 of shape (runs, parameters)."""

import math

import numpy as np
from numba import njit

from dpfair.engine.constants import BETA1, BETA2, EPSILON, SPLITMIX
from dpfair.engine.cpu.kernels import kernel

_GAMMA, _FIRST, _SECOND = (np.uint64(constant) for constant in SPLITMIX)
_f = np.float32


@njit(inline="always")
def _log(value: np.float32) -> np.float32:
    """The logarithm by the atanh series, which vectorises where the C library's does not."""
    bits = _f(value).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - _f(1)) / (mantissa + _f(1))
    z = s * s
    return _f(exponent) * _f(math.log(2)) + s * (_f(2) + z * (_f(2 / 3) + z * (_f(2 / 5) + z * _f(2 / 7))))


@njit(inline="always")
def _normal_pair(state: np.uint64) -> tuple[np.float32, np.float32]:
    """SplitMix64, then Box and Muller's transform: the high half is the radius, and the low half the angle."""
    state = (state ^ (state >> np.uint64(30))) * _FIRST
    state = (state ^ (state >> np.uint64(27))) * _SECOND
    state ^= state >> np.uint64(31)
    uniform = (_f(np.int32(state >> np.uint64(33))) + _f(0.5)) * _f(2.0**-31)
    radius = np.sqrt(abs(_f(2) * _log(uniform)))
    angle = _f(np.int32(state)) * _f(math.pi * 2.0**-32)  # the right half of the circle; the last bit mirrors it
    z = angle * angle
    sine = _f(1) + z * (_f(-1 / 6) + z * (_f(1 / 120) + z * (_f(-1 / 5040) + z * (_f(1 / 362880) + z * _f(-2.47e-8)))))
    cosine = _f(1) + z * (_f(-1 / 2) + z * (_f(1 / 24) + z * (_f(-1 / 720) + z * (_f(1 / 40320) + z * _f(-2.705e-7)))))
    return radius * angle * sine, radius * cosine * _f(1 - 2 * (np.int32(state) & 1))


@kernel
def add_noise(values: np.ndarray, deviations: np.ndarray, keys: np.ndarray, position: int) -> None:
    """Add normal noise that depends only on each run's key and on the position in its stream."""
    size = values.shape[1]
    half = size // 2
    for run in range(values.shape[0]):
        start, deviation = np.uint64(keys[run]) + np.uint64(position) * _GAMMA, deviations[run, 0]
        front, back = values[run, :half], values[run, size - half :]
        for pair in range(half):
            first, second = _normal_pair(start + np.uint64(pair) * _GAMMA)
            front[pair] += deviation * first
            back[pair] += deviation * second
        if size % 2:
            values[run, half] += deviation * _normal_pair(start + np.uint64(half) * _GAMMA)[0]


@kernel
def descend(weights: np.ndarray, gradients: np.ndarray, rates: np.ndarray) -> None:
    for run in range(weights.shape[0]):
        rate = rates[run, 0]
        for i in range(weights.shape[1]):
            weights[run, i] -= rate * gradients[run, i]


@kernel
def adam(
    weights: np.ndarray, gradients: np.ndarray, moments: np.ndarray, rates: np.ndarray, corrections: np.ndarray
) -> None:
    """`rates` include the first moment's bias correction, and `corrections` are the roots of the second's."""
    for run in range(weights.shape[0]):
        rate, floor = rates[run, 0] * corrections[run, 0], _f(EPSILON) * corrections[run, 0]
        for i in range(weights.shape[1]):
            gradient = gradients[run, i]
            mean = _f(BETA1) * moments[0, run, i] + _f(1 - BETA1) * gradient
            square = _f(BETA2) * moments[1, run, i] + _f(1 - BETA2) * gradient * gradient
            # The moments of an unused weight decay into denormals, which are slow.
            moments[0, run, i] = _f(0) if abs(mean) < _f(1e-30) else mean
            moments[1, run, i] = _f(0) if square < _f(1e-30) else square
            weights[run, i] -= rate * mean / (np.sqrt(square) + floor)
