"""A user's own torch module."""

import zlib
from abc import abstractmethod

import numpy as np
import torch
from torch import nn

from dpfair.models.model import Model
from dpfair.models.network import Activation, Convolution, Dense, Layer, Network, Shape, Weights

_ACTIVATIONS: dict[type, Activation] = {nn.Tanh: "tanh", nn.ReLU: "relu"}


class TorchModel(Model):
    """Subclass this and write `build`.

    An `nn.Sequential` of Linear, Conv2d, Tanh, ReLU and Flatten layers runs on the fast engine. Any other module
    trains through Opacus, with the same rules and accounting.
    """

    @abstractmethod
    def build(self, shape: Shape, classes: int) -> nn.Module:
        """A module from examples of `shape`, (width,) or (channels, height, width), to a logit per class."""

    def seeded(self, shape: Shape, classes: int, generator: np.random.Generator | None = None) -> nn.Module:
        """Build the module for examples whose channels come last, without touching torch's global random state."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(zlib.crc32(generator.bytes(8)) if generator else 0)
            return self.build((shape[-1], *shape[:-1]), classes)

    def network(self, shape: Shape, classes: int) -> Network | None:
        layers = _known_layers(self.seeded(shape, classes), images=len(shape) == 3)
        return Network(input_shape=shape, layers=tuple(layers)) if layers else None

    def initial_weights(self, network: Network, classes: int, generator: np.random.Generator) -> Weights:
        return weights_of(self.seeded(network.input_shape, classes, generator), network)


def weights_of(module: nn.Module, network: Network) -> Weights:
    """A known module's parameters in the engine's layout, where channels come last."""
    parts = [part for part in module.modules() if isinstance(part, nn.Linear | nn.Conv2d)]
    weights = {}
    for name, part, (_, shape) in zip(network.weight_shapes, parts, network.walk(), strict=True):
        matrix = part.weight.detach().reshape(len(part.weight), shape[-1], -1).permute(2, 1, 0).flatten(0, 1)
        bias = torch.zeros(matrix.shape[1]) if part.bias is None else part.bias.detach()
        weights[name] = torch.cat([matrix, bias[None]]).float().numpy()
    return weights


def _known_layers(module: nn.Module, images: bool) -> list[Layer] | None:
    parameters = [parameter for _, parameter in module.named_parameters(remove_duplicate=False)]
    if len(set(parameters)) < len(parameters) or not all(parameter.requires_grad for parameter in parameters):
        return None
    layers: list[Layer] = []
    for _, part in module.named_modules(remove_duplicate=False):
        kind = type(part)  # exact types, since a subclass may compute anything
        if part._forward_hooks or part._forward_pre_hooks:
            return None
        if kind is nn.Linear and not images:
            layers.append(Dense(outputs=part.out_features, bias=part.bias is not None))
        elif kind is nn.Conv2d and images and (convolution := _known_convolution(part)):
            layers.append(convolution)
        elif kind in _ACTIVATIONS and layers and layers[-1].activation == "none":
            layers[-1] = layers[-1].model_copy(update={"activation": _ACTIVATIONS[kind]})
        elif kind is nn.Flatten and (part.start_dim, part.end_dim) == (1, -1):
            images = False
        elif kind not in (nn.Sequential, nn.Identity):
            return None
    return layers if layers and not images and layers[-1].activation == "none" else None


def _known_convolution(part: nn.Conv2d) -> Convolution | None:
    sizes = part.kernel_size, part.stride, part.padding
    if any(isinstance(pair, str) or pair[0] != pair[1] for pair in sizes):
        return None
    if (part.groups, part.dilation, part.padding_mode) != (1, (1, 1), "zeros"):
        return None
    kernel, stride, padding = (int(pair[0]) for pair in sizes)
    return Convolution(
        outputs=part.out_channels, bias=part.bias is not None, kernel=kernel, stride=stride, padding=padding
    )
