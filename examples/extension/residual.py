"""A model. It is no plain nn.Sequential, so it trains through Opacus."""

import math

from torch import Tensor, nn

from dpfair.config import Count
from dpfair.models.module import TorchModel


class Skip(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + super().forward(inputs)


class Residual(TorchModel):
    """One residual block between two linear layers."""

    width: Count

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        block = Skip(nn.Linear(self.width, self.width), nn.GELU())
        return nn.Sequential(
            nn.Flatten(), nn.Linear(math.prod(shape), self.width), block, nn.Linear(self.width, classes)
        )
