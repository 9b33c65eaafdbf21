"""Where a run's random numbers come from: a seed in a study, the operating system in a release."""

import secrets
import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Randomness:
    """Independent generators, one per purpose. Without a seed they are cryptographic and never repeat."""

    seed: int | None
    fold: int = 0

    @property
    def secure(self) -> bool:
        return self.seed is None

    def generator(self, purpose: str) -> np.random.Generator:
        if self.seed is None:
            from randomgen import ChaCha  # slow to import, and only a release needs it

            return np.random.Generator(ChaCha(key=secrets.randbits(256), rounds=20))
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.fold, zlib.crc32(purpose.encode())))
        return np.random.default_rng(sequence)


SECURE = Randomness(seed=None)
