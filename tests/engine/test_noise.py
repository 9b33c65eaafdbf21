"""The noise and the sampling are what the accountant was told."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import stats
from toy import DEVICES, RULES, Bench, flat, run, table

from dpfair.engine.device import open_device
from dpfair.engine.member import Noise
from dpfair.engine.sampling import PoissonSampler, ShuffleSampler, padded
from dpfair.privacy.ledger import Schedule
from dpfair.privacy.randomness import SECURE, Randomness


def draw(device, size, keys=(1,), position=0):
    opened = open_device(device)
    values = opened.put(np.zeros((len(keys), size)))
    opened.add_noise(values, opened.put(np.ones((len(keys), 1))), opened.put(np.array(keys)), position)
    return opened.get(values).astype(float)


@pytest.mark.parametrize("device", DEVICES)
def test_the_noise_is_standard_normal_and_independent(device):
    first, second = draw(device, 1_000_001, keys=(7, 8))
    assert stats.kstest(first, "norm").pvalue > 0.01
    assert np.mean(np.abs(first) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.15)
    for left, right in [(first, second), (first[1:], first[:-1]), (first[:500_000], first[500_001:])]:
        assert abs(np.corrcoef(left, right)[0, 1]) < 0.005
        assert abs(np.corrcoef(left**2, right**2)[0, 1]) < 0.005


@pytest.mark.parametrize("device", DEVICES[1:])
@pytest.mark.parametrize("size", [1, 2, 7, 5001])
def test_every_device_draws_the_same_noise(device, size):
    keys = (3, -(2**62))
    np.testing.assert_allclose(draw(device, size, keys, 11), draw("cpu", size, keys, 11), atol=2e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("choice", RULES)
@pytest.mark.parametrize("seed", [0, None], ids=["study", "release"])
def test_an_empty_batch_gets_noise_of_sigma_times_the_bound_over_the_expected_size(device, choice, seed):
    config = run(f"optimizer={choice} optimizer.clip=0.1 model.hidden=[256,256]")
    bench = Bench(table(), config.model, config.optimizer, device, Noise(1.7, 0.0), seed=seed)
    gradients = bench.gradients([], divisor=40)
    bound = {"dpsgd_bounded": 1, "dpsgd_f": 0.2}.get(choice, 0.1)
    assert flat(gradients).std() == pytest.approx(1.7 * bound / 40, rel=0.015)
    assert np.mean(flat(gradients) == 0) < 1e-4
    assert abs(np.corrcoef(gradients["layer0"].ravel()[:5000], gradients["layer1"].ravel()[:5000])[0, 1]) < 0.08


@pytest.mark.parametrize("device", DEVICES)
def test_a_rules_counts_get_their_own_noise(device):
    config = run("optimizer=dpsgd_global_adapt optimizer.adapt_rate=1e-9 model=logistic")
    bench = Bench(table(), config.model, config.optimizer, device, Noise(1.0, 12.0))
    logs = []
    for key in np.random.default_rng(0).integers(2**62, size=1000):
        bench.gradients([], divisor=1000, key=key)
        logs.append(np.log(float(bench.step.rule_state["z"][0, 0])))
    assert np.diff(logs).std() * 1000 == pytest.approx(12, rel=0.08)


def test_a_release_never_repeats_its_noise_whatever_the_keys():
    config = run()
    first, second = (
        flat(Bench(table(), config.model, config.optimizer, noise=Noise(1.0), seed=None).gradients([])) for _ in "ab"
    )
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15
    assert type(SECURE.generator("noise").bit_generator).__name__ == "ChaCha"


def test_seeds_that_differ_above_32_bits_differ():
    assert Randomness(5).generator("batches 0").random() != Randomness(5 + 2**32).generator("batches 0").random()


@pytest.mark.parametrize("rate", [0.002, 0.1, 0.6])
def test_every_row_is_taken_independently_at_the_accounted_rate(rate):
    rows, steps = np.arange(100, 300), 5000
    block = PoissonSampler(rows, None, Schedule(rate, steps, rate * 200), Randomness(0)).block(0, steps)
    batches = padded([block])[:, 0]
    taken = np.stack([(batches == row).sum(axis=1) for row in rows], axis=1)
    assert taken.max() == 1
    assert taken.sum() == block.sizes.sum()
    assert stats.binomtest(int(taken.sum()), taken.size, rate).pvalue > 0.001
    assert stats.chisquare(taken.sum(axis=0)).pvalue > 0.001
    assert block.sizes.var() == pytest.approx(200 * rate * (1 - rate), rel=0.1)
    assert (taken[1:] * taken[:-1]).mean() == pytest.approx(rate**2, abs=4 * rate / 1000)


def test_a_person_with_many_rows_gives_at_most_one_a_step_at_the_same_rate():
    persons = np.array([0] * 50 + list(range(1, 11)))
    batches = padded([PoissonSampler(np.arange(60), persons, Schedule(0.3, 1, 3.3), Randomness(0)).block(0, 4000)])[
        :, 0
    ]
    own = (batches >= 0) & (batches < 50)
    assert own.sum(axis=1).max() == 1
    assert own.sum() / 4000 == pytest.approx(0.3, abs=0.025)
    assert set(batches[own]) == set(range(50))


def test_shuffling_takes_each_row_once_an_epoch_however_blocks_fall():
    sampler = ShuffleSampler(np.arange(10), 4, Randomness(0))
    epochs = np.concatenate([sampler.block(0, 4).rows, sampler.block(4, 5).rows]).reshape(3, 10)
    assert (np.sort(epochs, axis=1) == np.arange(10)).all()
    assert not np.array_equal(epochs[0], epochs[1])


TRITON_CHECK = """
import torch
from dpfair.engine.gpu import fused, updates
torch.manual_seed(0)
for size in (1, 7, 2049, 5000):
    start, numbers, keys = torch.randn(5, 3, size), torch.rand(3, 3, 1), torch.tensor([1, -(2**62), 2**63 - 1])
    results = []
    for kernels in (fused, updates):
        arrays = start.abs()
        kernels.add_noise(arrays[1], numbers[0], keys, 12345)
        kernels.adam(arrays[0], arrays[1], arrays[2:4], numbers[1], numbers[2])
        results.append(arrays)
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
"""
TRITON_BUILD = """
import triton
from triton.backends.compiler import GPUTarget
from dpfair.engine.gpu import fused
for kernel in (fused.noise_kernel, fused.adam_kernel):
    kinds = {name: {"keys": "*i64", "size": "i32", "position": "i32"}.get(name, "*fp32") for name in kernel.arg_names}
    assert triton.compile(triton.compiler.ASTSource(kernel, kinds), target=GPUTarget("cuda", 90, 32)).asm["cubin"]
"""


@pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
@pytest.mark.parametrize(("script", "interpret"), [(TRITON_CHECK, "1"), (TRITON_BUILD, "0")], ids=["equal", "compile"])
def test_the_triton_kernels_equal_the_plain_ones_and_compile_for_an_h100(script, interpret, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
