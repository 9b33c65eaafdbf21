"""One layer's part in the one-pass step."""

from dpfair.engine.batch import Array
from dpfair.engine.device import Device
from dpfair.models.network import Convolution, Dense, Layer, Shape


class DenseStage:
    """An example's squared gradient norm here is |output gradient|^2 (|input|^2 + 1).

    So no per-example gradient is formed: scale the output gradients, and one matrix product gives the clipped sum.
    """

    def __init__(self, device: Device, layer: Dense, name: str) -> None:
        self.device, self.layer, self.name = device, layer, name

    def forward(self, inputs: Array, weights: Array) -> Array:
        self.inputs = inputs
        return self.device.affine(inputs, weights, self.layer.activation, (self.name, "outputs"))

    def backward(self, gradients: Array, weights: Array, first: bool) -> Array | None:
        self.gradients = gradients
        return None if first else self.device.input_gradient(gradients, weights, (self.name, "gradients"))

    def squared_norms(self, of_gradients: Array, of_inputs: Array) -> Array:
        return of_gradients * (of_inputs + 1 if self.layer.bias else of_inputs)

    def held(self) -> list[Array]:
        """The per-example arrays that `accumulate` will read."""
        return [self.inputs, self.gradients]

    def accumulate(self, scales: Array, out: Array) -> None:
        self.device.weight_gradient(self.inputs, self.gradients, scales, out)


class ConvolutionStage:
    """A small convolution has fewer weights than activations, so each example's gradient is formed outright."""

    def __init__(self, device: Device, layer: Convolution, name: str, shape: Shape) -> None:
        self.device, self.layer, self.name, self.shape = device, layer, name, shape

    def forward(self, inputs: Array, weights: Array) -> Array:
        self.inputs = inputs
        outputs = self.device.convolve(inputs, weights, self.layer, self.shape, (self.name, "outputs"))
        positions = outputs.reshape(len(outputs), -1, self.layer.outputs)
        return self.device.activate(positions, weights, self.layer.activation, self.name).reshape(outputs.shape)

    def backward(self, gradients: Array, weights: Array, first: bool) -> Array | None:
        examples = self.device.example_gradients(
            self.inputs, gradients, self.layer, self.shape, (self.name, "examples")
        )
        if not self.layer.bias:
            examples[:, :, -1] = 0
        self.examples = examples.reshape(*examples.shape[:2], -1)
        if first:
            return None
        return self.device.convolve_back(gradients, weights, self.layer, self.shape, (self.name, "gradients"))

    def squared_norms(self, of_gradients: Array, of_inputs: Array) -> Array:
        return self.device.squared_norms(self.examples)

    def held(self) -> list[Array]:
        return [self.examples]

    def accumulate(self, scales: Array, out: Array) -> None:
        out[...] = (scales[:, None] @ self.examples).reshape(out.shape)


def stage_of(device: Device, layer: Layer, name: str, shape: Shape) -> DenseStage | ConvolutionStage:
    return DenseStage(device, layer, name) if isinstance(layer, Dense) else ConvolutionStage(device, layer, name, shape)
