"""A study's streams repeat and are independent; a release's are ChaCha20 under a fresh key."""

import secrets
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from dpfair.privacy.randomness import SECURE, Randomness


def chacha20(key, counter):
    """One block, from Bernstein's description."""
    start = np.frombuffer(b"expand 32-byte k" + key.to_bytes(32, "little") + counter.to_bytes(16, "little"), "<u4")
    rows = start.reshape(4, 4).copy()
    for half in range(20):
        a, b, c, d = rows
        for left, right, mixed, bits in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)]:
            left += right
            mixed ^= left
            mixed[:] = mixed << bits | mixed >> (32 - bits)
        rows = np.stack([np.roll(row, index if half % 2 else -index) for index, row in enumerate(rows)])
    return (rows.ravel() + start).astype("<u4").tobytes()


def test_the_reference_cipher_gives_the_known_first_block():
    assert chacha20(0, 0).hex().startswith("76b8e0ada0f13d90405d6ae55386bd28bdd219b8a08ded1aa836efcc8b770dc7")


def test_a_release_draws_chacha20_under_256_bits_from_the_operating_system(monkeypatch):
    key = int.from_bytes(np.random.default_rng(0).bytes(32))
    monkeypatch.setattr(secrets, "randbits", lambda bits: key % 2**bits)
    assert SECURE.generator("noise").bytes(64 * 20) == b"".join(chacha20(key, block) for block in range(20))


def test_a_releases_normals_use_the_ciphers_bits_well():
    draws = SECURE.generator("noise").standard_normal(1_000_000)
    assert stats.kstest(draws, "norm").pvalue > 1e-9
    assert len(np.unique(draws)) > len(draws) - 3  # 32 bits a draw would repeat about a hundred


def test_a_release_never_repeats_a_stream_whatever_was_seeded():
    script = (
        "import random, sys, numpy; random.seed(0); numpy.random.seed(0)\n"
        "from dpfair.privacy.randomness import SECURE\n"
        "print(*(SECURE.generator('noise').bytes(16).hex() for _ in range(50))); assert 'torch' not in sys.modules"
    )
    outputs = [subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout for _ in "ab"]
    assert len({word for output in outputs for word in output.split()}) == 100


@pytest.mark.parametrize(
    ("seed", "fold", "purpose"),
    [(6, 0, "batches 0"), (5 + 2**32, 0, "batches 0"), (5, 1, "batches 0"), (5, 0, "noise")],
)
def test_a_studys_streams_repeat_and_are_independent(seed, fold, purpose):
    first, again = (Randomness(5).generator("batches 0").standard_normal(100_000) for _ in "ab")
    assert np.array_equal(first, again)
    assert abs(np.corrcoef(first, Randomness(seed, fold).generator(purpose).standard_normal(100_000))[0, 1]) < 0.015
