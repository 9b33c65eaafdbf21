"""A quick check, before any training, that a clipping rule keeps to the bound that its noise is scaled to."""

from functools import lru_cache

import numpy as np

from dpfair.engine.batch import Batch
from dpfair.engine.optimizer import ClippingRule
from dpfair.errors import UserError

_NORMS = np.append(0, np.geomspace(1e-8, 1e12, 255)).astype(np.float32)[None]
_ROWS = np.arange(_NORMS.size)[None]
_CELLS = _ROWS[0] % 2


@lru_cache(maxsize=65_536)
def check_rule(rule: ClippingRule) -> None:
    """Refuse a rule that lets a gradient past its bound, or whose scale for one example depends on the others."""
    scales, bound = _apply(rule, _NORMS)
    excess = np.abs(scales * _NORMS) / bound
    if not (excess <= 1 + 1e-5).all():
        norm = _NORMS.ravel()[np.argmax(~(excess <= 1 + 1e-5))]
        raise UserError(
            f"optimizer={rule.name} is not private: it lets a gradient of norm {norm:.3g} past its bound. "
            "Make `scales` x norm at most `bound` for every norm."
        )
    fewer, other_bound = _apply(rule, _NORMS[:, :150])
    if not (
        np.allclose(fewer, scales[:, :150], rtol=1e-5, atol=0) and np.allclose(other_bound, bound, rtol=1e-5, atol=0)
    ):
        raise UserError(
            f"optimizer={rule.name} is not private: an example's scale depends on the other examples in its batch. "
            "Read them only through `batch.noisy_counts`."
        )


def _apply(rule: ClippingRule, norms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = rule.model_copy(
        update={name: np.array([[value]], np.float32) for name, value in vars(rule).items() if type(value) is float}
    )
    batch = Batch(
        np, _ROWS[:, : norms.size], _CELLS, _CELLS, 2, np.array([[256.0]]), np.zeros((1, norms.size, 2)), norms
    )
    batch.state = {name: np.asarray(value, np.float32)[None] for name, value in rule.initial_state(2).items()}
    if rule.step_noise(1.0) is not None:
        batch.counter = lambda cells, size: np.full((1, size), 8.0)
    with np.errstate(all="ignore"):
        return np.broadcast_to(columns.scales(batch), norms.shape), columns.bound(batch)
