"""Any torch module as a learner: Opacus gives the norms, and a second backward pass the scaled sum."""

import contextlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import nn

from dpfair.data.features import Features
from dpfair.engine.batch import Array
from dpfair.engine.device import Device
from dpfair.engine.hooks import Hooks, differentiate
from dpfair.errors import UserError
from dpfair.models.model import Model
from dpfair.models.module import TorchModel
from dpfair.models.network import Shape, Weights


def _trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def _build(model: Model, shape: Shape, classes: int, generator: np.random.Generator | None = None) -> nn.Module:
    assert isinstance(model, TorchModel)
    module = model.seeded(shape, classes, generator)
    for part in module.modules():
        if getattr(part, "inplace", False):
            part.inplace = False  # type: ignore[assignment]  # Opacus's hooks cannot see through in-place layers
    return module


def initial_weights(model: Model, shape: Shape, classes: int, generator: np.random.Generator) -> Weights:
    return {
        name: value.detach().numpy() for name, value in _trainable(_build(model, shape, classes, generator)).items()
    }


class AutogradLearner:
    """One module, whose parameters are views of the device's arrays, so that the engine's noise and update apply."""

    replayable = False
    prediction_rows = 1024

    def __init__(
        self, device: Device, features: Features, model: Model, classes: int, weights: Weights, private: bool
    ) -> None:
        self.device, self.features = device, features
        self.weights = {name: device.put(values[None]) for name, values in weights.items()}
        self.gradients = {name: device.put(np.zeros_like(values)[None]) for name, values in weights.items()}
        self._place = torch.as_tensor(next(iter(self.weights.values()))).device
        module = _build(model, features.shape, classes).to(self._place)
        self._parameters = _trainable(module)
        for name, parameter in self._parameters.items():
            parameter.data = torch.as_tensor(self.weights[name])[0]
        inspection = inspect(model, features.shape, classes)
        self.outputs, self._random = inspection.outputs, inspection.random
        self._module, self._hooks = module, Hooks(module, inspection.ghost) if private else None

    def forward(self, rows: Array, keys: Array | None) -> Array:
        inputs = torch.as_tensor(self.device.inputs(self.features, rows, dense=True))[0]
        # Opacus's convolution gradients are silently wrong for channels-last strides, which `contiguous` may keep.
        self._inputs = (
            inputs.reshape(-1, *self.features.shape).movedim(-1, 1).clone(memory_format=torch.contiguous_format)
        )
        self._real = torch.as_tensor(rows)[0] >= 0
        self._seed = None if keys is None or not self._random else int(keys[0])
        if self._module.training != (keys is not None):
            self._module.train(keys is not None)
        with torch.set_grad_enabled(keys is not None):
            self._run()
        logits = self._logits.detach()[None].contiguous()
        return logits.numpy() if self.device.xp is np else logits

    def _run(self) -> None:
        if self._hooks:
            self._hooks.enable()
        if self._seed is None:
            self._logits = self._module(self._inputs)
            return
        with torch.random.fork_rng(devices=[self._place] if self._place.type == "cuda" else []):
            torch.manual_seed(self._seed)  # dropout follows the run's own stream
            self._logits = self._module(self._inputs)

    def backward(self, gradients: Array, norms: bool) -> Array | None:
        self._of_logits = torch.as_tensor(gradients)[0]
        if not norms:
            return None
        squared = self._norms().square()[None]
        return squared.numpy() if self.device.xp is np else squared

    def _norms(self) -> torch.Tensor:
        assert self._hooks
        return self._hooks.norms(self._logits, self._of_logits)

    def accumulate(self, scales: Array, keep: Array | None) -> None:
        if keep is not None and not keep.all():
            # Zero times infinity is NaN, so the rows that are dropped run again as copies of one that is kept.
            kept = torch.as_tensor(keep)[0] & self._real
            if not kept.any():
                for gradient in self.gradients.values():
                    gradient[...] = 0
                return
            self._inputs = self._inputs.index_put((~kept,), self._inputs[kept][0])
            self._of_logits = torch.where(kept[:, None], self._of_logits, 0.0)
            self._run()
            self._norms()
        factors, known = torch.as_tensor(scales, dtype=torch.float32)[0], self._hooks.kept if self._hooks else {}
        others = [parameter for parameter in self._parameters.values() if parameter not in known]
        sums = differentiate(self._logits, others, self._of_logits * factors[:, None])
        sums |= {parameter: torch.tensordot(factors, own, dims=1) for parameter, own in known.items()}
        for name, parameter in self._parameters.items():
            torch.as_tensor(self.gradients[name])[0] = sums[parameter]

    def constrain(self) -> None:
        pass


@dataclass(frozen=True)
class Inspection:
    parameters: int
    outputs: int
    ghost: bool  # whether Opacus's faster norms are right for it
    random: bool  # whether it draws random numbers in training


@lru_cache(maxsize=256)
def inspect(model: Model, shape: Shape, classes: int) -> Inspection:
    """Try a module on made-up examples, and refuse it unless each one's gradient is its own and its norm is right."""
    module = _stirred(model, shape, classes)
    for name, part in module.named_modules():
        if isinstance(part, nn.modules.batchnorm._BatchNorm):
            raise UserError(
                f"model={model.name} has {type(part).__name__} at layer '{name}', which mixes the examples of a batch "
                "and so cannot be private. Use nn.LayerNorm or nn.GroupNorm."
            )
        if getattr(part, "max_norm", None) is not None:
            raise UserError(
                f"model={model.name} cannot be private: max_norm at layer '{name}' rewrites the weights that a batch "
                "looks up, without noise. Remove max_norm."
            )
    if not _trainable(module):
        raise UserError(f"model={model.name} has no trainable parameters.")
    with torch.random.fork_rng(devices=[]):
        inputs = torch.rand(5, shape[-1], *shape[:-1], generator=torch.Generator().manual_seed(0))
        before = [tensor.clone() for tensor in _tensors(module)]
        try:
            logits, again, mixed = (
                _seeded(module, batch) for batch in (inputs, inputs, torch.cat([inputs[:1], 1 - inputs[1:]]))
            )
        except (RuntimeError, TypeError) as error:
            raise UserError(f"model={model.name} fails on a batch of shape {tuple(inputs.shape)}: {error}") from error
        random = not torch.equal(again, module(inputs))
        if logits.shape not in [(5, classes), (5, 1 if classes == 2 else classes)]:
            raise UserError(
                f"model={model.name} must give (examples, {classes}) logits, not {tuple(logits.shape)} for 5."
            )
        alone = random or torch.allclose(_seeded(module, inputs[2:4]), logits[2:4], rtol=1e-4, atol=1e-5)
        unchanged = all(map(torch.equal, before, _tensors(module)))
        if not (alone and unchanged and torch.allclose(logits[0], mixed[0], atol=1e-6)):
            raise UserError(
                f"model={model.name} cannot be private: an example's output depends on other examples, "
                "or the module keeps statistics of them. Remove whatever reduces over the batch."
            )
        parameters = list(_trainable(module).values())
        weights = torch.linspace(-1, 2, logits.shape[1]).expand_as(logits)
        examples = [
            torch.autograd.grad(own @ weights[0], parameters, retain_graph=True, allow_unused=True) for own in logits
        ]
        if any(gradient is None for gradient in examples[0]):
            raise UserError(f"model={model.name} has parameters that it never uses. Remove or freeze them.")
        norms = torch.stack([nn.utils.parameters_to_vector([g.contiguous() for g in own]).norm() for own in examples])
        for ghost in (True, False):
            with contextlib.suppress(NotImplementedError, AttributeError, RuntimeError, ValueError):
                fresh = _stirred(model, shape, classes)
                hooks = Hooks(fresh, ghost)
                if torch.allclose(hooks.norms(_seeded(fresh, inputs), weights), norms, rtol=1e-3):
                    return Inspection(
                        sum(parameter.numel() for parameter in parameters), logits.shape[1], ghost, random
                    )
    raise UserError(
        f"Opacus cannot find the per-example gradients of model={model.name}. Use each parameter only through its own "
        "layer, keep the batch on the first axis, and take recurrent and attention layers from opacus.layers."
    )


def _tensors(module: nn.Module) -> list[torch.Tensor]:
    return [*module.parameters(), *module.buffers()]


def _stirred(model: Model, shape: Shape, classes: int) -> nn.Module:
    """The module away from its initial weights, where a layer of zeros would hide everything before it."""
    module, generator = _build(model, shape, classes), torch.Generator().manual_seed(0)
    for parameter in _trainable(module).values():
        fan_in = parameter[0].numel() if parameter.dim() else 1
        parameter.data += 0.3 * fan_in**-0.5 * torch.randn(parameter.shape, generator=generator)
    return module


def _seeded(module: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    torch.default_generator.manual_seed(0)
    return module(inputs)
