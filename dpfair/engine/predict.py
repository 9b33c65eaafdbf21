"""Class probabilities from trained weights."""

import numpy as np

from dpfair.data.features import Features
from dpfair.engine.device import Device, open_device
from dpfair.engine.one_pass import Learner, OnePass
from dpfair.models.network import Network, Weights


def probabilities(network: Network, weights: Weights, features: Features, rows: np.ndarray | None = None) -> np.ndarray:
    """The probabilities of `rows`, or of all rows, as float32 (rows, classes), computed on the CPU."""
    shapes = {name: matrix.shape for name, matrix in weights.items()}
    if shapes != network.weight_shapes or features.shape != network.input_shape:
        raise ValueError("the weights and the features do not fit the network")
    device = open_device("cpu")
    learner = OnePass(device, features, network, [weights])
    return probabilities_of(device, learner, np.arange(len(features)) if rows is None else rows)


def probabilities_of(device: Device, learner: Learner, rows: np.ndarray) -> np.ndarray:
    """The same for a learner that holds one model. Rows whose logits are not finite get NaN."""
    numbers = rows.astype(np.int32)
    chunk = learner.prediction_rows
    with np.errstate(all="ignore"):
        parts = [
            device.get(learner.forward(device.put(numbers[None, start : start + chunk]), None))[0]
            for start in range(0, len(numbers), chunk)
        ]
        logits = np.concatenate(parts or [np.zeros((0, learner.outputs), np.float32)])
        if logits.shape[1] <= 2:
            margin = logits[:, -1] - (logits[:, 0] if logits.shape[1] == 2 else 0)
            margin[np.isinf(margin)] = np.nan
            return np.stack([1 / (1 + np.exp(margin)), 1 / (1 + np.exp(-margin))], axis=1)
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)
