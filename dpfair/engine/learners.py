"""Choose the learner for a model: the one-pass step where it knows the layers, and Opacus otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from dpfair.data.features import Features
from dpfair.engine.device import Device
from dpfair.engine.one_pass import Learner, OnePass
from dpfair.errors import UserError
from dpfair.models.model import Model
from dpfair.models.network import Network, Shape, Weights
from dpfair.privacy.randomness import Randomness

MOST_PARAMETERS = 200_000_000


@dataclass(frozen=True)
class Architecture:
    """A model at a given input shape and number of classes."""

    model: Model
    classes: int
    network: Network | None
    outputs: int  # logits per example
    parameters: int
    units: int  # activations per example
    products: int  # multiplications per example, after the first layer
    first_outputs: int  # multiplications per input value

    def initial_weights(self, shape: Shape, randomness: Randomness) -> Weights:
        generator = randomness.generator("initial weights")
        if self.network:
            return self.model.initial_weights(self.network, self.classes, generator)
        from dpfair.engine import autograd

        return autograd.initial_weights(self.model, shape, self.classes, generator)

    def learner(self, device: Device, features: Features, weights: Sequence[Weights], private: bool) -> Learner:
        if self.network:
            return OnePass(device, features, self.network, weights)
        from dpfair.engine import autograd

        (own,) = weights
        return autograd.AutogradLearner(device, features, self.model, self.classes, own, private)


@lru_cache(maxsize=1024)
def architecture(model: Model, shape: Shape, classes: int) -> Architecture:
    """Size up a model, and refuse one that cannot be trained privately."""
    network = model.network(shape, classes)
    if network is None:
        from dpfair.engine import autograd

        found = autograd.inspect(model, shape, classes)
        size = found.parameters
        return Architecture(model, classes, None, found.outputs, size, size // 16 + 1, 3 * size, 0)
    if network.parameters > MOST_PARAMETERS:
        raise UserError(
            f"model={model.name} would have {network.parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}. "
            "Make model.hidden smaller."
        )
    outputs = network.layers[-1].outputs
    if outputs not in (classes, 1 if classes == 2 else classes):
        raise UserError(f"model={model.name} gives {outputs} logits, but the data has {classes} classes.")
    first, *rest = network.products
    inputs = network.weight_shapes["layer0"][0] - 1 if len(shape) == 1 else shape[0] * shape[1] * shape[2]
    return Architecture(
        model, classes, network, outputs, network.parameters, network.units, sum(rest), first // inputs + 1
    )
