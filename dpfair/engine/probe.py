"""Quick checks on made-up batches, before any training, that a rule or an objective does what its noise assumes.

They catch the usual mistakes in an extension. They prove nothing about code that means to cheat.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from dpfair.engine.batch import Batch, Objective
from dpfair.engine.optimizer import ClippingRule
from dpfair.engine.step import as_columns
from dpfair.errors import UserError

_NORMS = np.append(0, np.geomspace(1e-8, 1e12, 255)).astype(np.float32)[None]
_single = partial(np.asarray, dtype=np.float32)
_WHOLE = _NORMS.size
_FEWER = (1, 2, 3, 150)  # several, since a sign taken from two batches may agree by luck

State = dict[str, np.ndarray]
Seen = tuple[list[np.ndarray], list[np.ndarray]]  # what is each example's own, and what the whole batch shares


@lru_cache(maxsize=65_536)
def check_rule(rule: ClippingRule) -> None:
    """Refuse a rule that lets a gradient past its bound, or that reads its batch other than through noisy counts."""
    columns = as_columns(_single, [rule])

    def apply(size: int) -> Seen:
        batch = _batch(size, rule.initial_state(2), rule.step_noise(1.0) is not None, 2, 2, 2)
        batch.norms = _NORMS[:, :size]
        scales = np.broadcast_to(columns.scales(batch), (1, size))
        return [scales], [columns.bound(batch), *batch.state.values()]

    with np.errstate(all="ignore"):
        (scales,), (bound, *_) = apply(_WHOLE)
        within = np.abs(scales * _NORMS) / bound <= 1 + 1e-5
    if not within.all():
        raise UserError(
            f"optimizer={rule.name} is not private: it lets a gradient of norm {_NORMS[~within][0]:.3g} past its "
            "bound. Make `scales` x norm at most `bound` for every norm."
        )
    _check_independence(f"optimizer={rule.name}", apply)


def check_objective(objective: Objective, state: State, groups: int, classes: int, outputs: int) -> None:
    """Refuse an objective that reads its batch other than through noisy counts."""
    columns = as_columns(_single, [objective])

    def apply(size: int) -> Seen:
        batch = _batch(size, state, objective.step_noise(1.0) is not None, groups, classes, outputs)
        gradients = columns.adjust(batch, np.tanh(batch.logits))
        weights, largest = columns.weigh(batch) or (1.0, 1.0)
        return [gradients, np.broadcast_to(weights, (1, size))], [np.asarray(largest), *batch.state.values()]

    _check_independence(f"fairness={objective.name}", apply)


def _check_independence(choice: str, apply: Callable[[int], Seen]) -> None:
    with np.errstate(all="ignore"):
        own, shared = apply(_WHOLE)
        for size in _FEWER:
            expected, (fewer, also_shared) = [*(values[:, :size] for values in own), *shared], apply(size)
            pairs = zip([*fewer, *also_shared], expected, strict=True)
            if not all(np.allclose(found, wanted, rtol=1e-4, atol=1e-20) for found, wanted in pairs):
                raise UserError(
                    f"{choice} is not private: what it does to one example, or keeps in `batch.state`, depends on the "
                    "other examples in its batch. Read them only through `batch.noisy_counts`."
                )


def _batch(size: int, state: State, counts: bool, groups: int, classes: int, outputs: int) -> Batch:
    """The first `size` of the same made-up examples. Every size gets the same noisy counts."""
    labels, members, logits = _examples(groups, classes, outputs)
    batch = Batch(np, np.arange(size)[None], labels, members, groups, np.array([[256.0]]), logits[:, :size].copy())
    batch.state = {name: np.array(value, np.float32)[None] for name, value in state.items()}
    if counts:
        batch.counter = lambda cells, width: 8.0 + np.arange(width)[None] % 3
    return batch


@lru_cache(maxsize=16)
def _examples(groups: int, classes: int, outputs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)
    labels, members = (generator.integers(count, size=_WHOLE, dtype=np.int32) for count in (classes, groups))
    return labels, members, generator.standard_normal((1, _WHOLE, outputs), np.float32)
