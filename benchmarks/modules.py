"""The baseline's own torch modules, as a user would bring them."""

from opacus_baseline import network, with_gelu
from torch import nn

from dpfair.models.module import TorchModel
from dpfair.models.network import Shape


class Baseline(TorchModel):
    gelu: bool

    def build(self, shape: Shape, classes: int) -> nn.Module:
        return with_gelu(network(shape, classes)) if self.gelu else network(shape, classes)
