"""The convolutional network of Demelius et al."""

from typing import Literal

from dpfair.config import Count
from dpfair.errors import UserError
from dpfair.models.model import Model
from dpfair.models.network import Convolution, Dense, Network, Shape


class CNN(Model):
    """3x3 convolutions without padding or pooling, then one linear layer."""

    hidden: tuple[Count, ...]
    """The channels of each convolution."""
    activation: Literal["tanh", "relu"]
    """The function after each convolution."""

    def network(self, shape: Shape, classes: int) -> Network:
        if len(shape) != 3:
            raise UserError(f"model={self.name} needs images, but this dataset is a table. Use model=mlp.")
        if 2 * len(self.hidden) >= min(shape[:2]):
            raise UserError(f"model.hidden has more convolutions than {shape[0]}x{shape[1]} images allow. Use fewer.")
        body = (Convolution(outputs=channels, activation=self.activation) for channels in self.hidden)
        return Network(input_shape=shape, layers=(*body, Dense(outputs=classes)))
