"""Batches, drawn a block of steps at a time. A block depends only on its run's randomness and its own number."""

import math
from dataclasses import dataclass

import numpy as np

from dpfair.data.persons import by_person
from dpfair.privacy.ledger import Schedule
from dpfair.privacy.randomness import Randomness


@dataclass(frozen=True)
class Block:
    rows: np.ndarray  # every batch's row numbers, one batch after another
    sizes: np.ndarray  # of each batch
    divisors: np.ndarray
    keys: np.ndarray  # one per step, for that step's noise


class PoissonSampler:
    """Takes each person independently at each step, and one random row of theirs."""

    def __init__(
        self, rows: np.ndarray, persons: np.ndarray | None, schedule: Schedule, randomness: Randomness
    ) -> None:
        self._rows, self._starts = by_person(persons, rows)
        self._schedule, self._randomness = schedule, randomness

    def block(self, first: int, steps: int) -> Block:
        generator, count = self._randomness.generator(f"batches {first}"), len(self._starts) - 1
        keys = _keys(generator, steps)
        hits = _successes(generator, self._schedule.sample_rate, count * steps)
        sizes = np.diff(np.searchsorted(hits, count * np.arange(steps + 1)))
        chosen = hits - np.repeat(count * np.arange(steps), sizes)
        if count < len(self._rows):
            chosen = generator.integers(self._starts[chosen], self._starts[chosen + 1])
        return Block(self._rows.take(chosen), sizes, np.full(steps, self._schedule.expected_batch), keys)


def _successes(generator: np.random.Generator, rate: float, trials: int) -> np.ndarray:
    """Which of many coin flips succeed. The gaps between them are geometric, so the failures cost nothing."""
    if rate == 1:
        return np.arange(trials)
    found = [np.array([-1])]
    while (last := int(found[-1][-1])) < trials:
        expected = (trials - last) * rate
        gaps = generator.standard_exponential(int(expected + 4 * math.sqrt(expected)) + 8)
        gaps *= -1 / math.log1p(-rate)
        found.append(last + np.cumsum(gaps.astype(np.int64) + 1))
    hits = np.concatenate(found[1:])
    return hits[: np.searchsorted(hits, trials)]


class ShuffleSampler:
    """Passes over the rows in a new order each epoch. Only runs without privacy use it."""

    def __init__(self, rows: np.ndarray, batch_size: int, randomness: Randomness) -> None:
        self._rows, self._batch_size, self._randomness = rows, min(batch_size, len(rows)), randomness
        self._epoch, self._order = -1, rows

    def block(self, first: int, steps: int) -> Block:
        per_epoch = math.ceil(len(self._rows) / self._batch_size)
        epochs, batches = np.divmod(np.arange(first, first + steps), per_epoch)
        starts = batches * self._batch_size
        sizes = np.minimum(self._batch_size, len(self._rows) - starts)
        parts = []
        for epoch in range(epochs[0], epochs[-1] + 1):
            if epoch != self._epoch:
                self._epoch, self._order = epoch, self._randomness.generator(f"epoch {epoch}").permutation(self._rows)
            own = starts[epochs == epoch]
            parts.append(self._order[own[0] : own[-1] + self._batch_size])
        return Block(np.concatenate(parts), sizes, sizes, _keys(self._randomness.generator(f"batches {first}"), steps))


def _keys(generator: np.random.Generator, steps: int) -> np.ndarray:
    return generator.integers(2**64, size=steps, dtype=np.uint64).view(np.int64)


def padded(blocks: list[Block]) -> np.ndarray:
    """The row numbers as (steps, runs, the largest batch), with -1 after each batch's end. Nothing is ever cut."""
    width = max(1, max(int(block.sizes.max()) for block in blocks))
    rows = np.full((len(blocks), len(blocks[0].sizes), width), -1, np.int32)
    for own, block in zip(rows, blocks, strict=True):
        own[np.arange(width) < block.sizes[:, None]] = block.rows
    return rows.transpose(1, 0, 2)
