"""Per-example gradient norms of any torch module, from Opacus's hooks."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import torch
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from torch import nn

PerExample = dict[nn.Parameter, torch.Tensor]

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_SLICE_FLOATS = 100_000
_MOST_KEPT = 100_000  # parameters, each with a gradient for every example


def differentiate(
    logits: torch.Tensor, parameters: Sequence[nn.Parameter], of_logits: torch.Tensor, again: bool = False
) -> dict[nn.Parameter, torch.Tensor]:
    if not parameters:
        return {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Full backward hook is firing")
        return dict(zip(parameters, torch.autograd.grad(logits, parameters, of_logits, again), strict=True))


class Hooks:
    """Call `enable` before each forward pass, and `norms` after it."""

    def __init__(self, module: nn.Module, ghost: bool) -> None:
        self._opacus = GradSampleModuleFastGradientClipping(
            module, loss_reduction="sum", strict=False, use_ghost_clipping=ghost
        )
        samplers = self._opacus.GRAD_SAMPLERS
        self._opacus.GRAD_SAMPLERS = samplers | {kind: partial(self._sample, samplers[kind]) for kind in _CONVOLUTIONS}
        self.enable = self._opacus.enable_hooks
        self._reaching, self._keeps = _reaching_every_layer(module), _worth_keeping(module)
        self.kept: PerExample = {}  # the last pass's gradients of small convolutions, which need no second one

    def norms(self, logits: torch.Tensor, of_logits: torch.Tensor) -> torch.Tensor:
        self.kept = {}
        differentiate(logits, self._reaching, of_logits, again=True)
        self._opacus.disable_hooks()
        return self._opacus.get_norm_sample()

    def _sample(
        self, sampler: Callable[..., PerExample], layer: nn.Module, inputs: list[torch.Tensor], of_outputs: torch.Tensor
    ) -> PerExample:
        # Opacus copies out every patch of the inputs. A few examples at a time, that copy stays in a CPU's cache.
        size = max(_SLICE_FLOATS // inputs[0][0].numel(), 1) if of_outputs.is_cpu else len(of_outputs)
        slices = zip(inputs[0].split(size), of_outputs.split(size), strict=True)
        parts = [sampler(layer, [own], gradients) for own, gradients in slices]
        whole = {parameter: torch.cat([part[parameter] for part in parts]) for parameter in parts[0]}
        for parameter in self._keeps & whole.keys():
            self.kept[parameter] = self.kept.get(parameter, 0) + whole[parameter]  # a layer may run more than once
        return whole


def _reaching_every_layer(module: nn.Module) -> list[nn.Parameter]:
    """Parameters whose gradients make every hook fire. A bias does so without the cost of its weight's gradient."""
    layers = [part for part in module.modules() if isinstance(part, (nn.Linear, *_CONVOLUTIONS))]
    spared = {part.weight for part in layers if part.bias is not None and part.bias.requires_grad} - _shared(module)
    return [parameter for parameter in module.parameters() if parameter.requires_grad and parameter not in spared]


def _worth_keeping(module: nn.Module) -> set[nn.Parameter]:
    own = {parameter for part in module.modules() if type(part) in _CONVOLUTIONS for parameter in part.parameters()}
    return own - _shared(module) if sum(parameter.numel() for parameter in own) <= _MOST_KEPT else set()


def _shared(module: nn.Module) -> set[nn.Parameter]:
    uses = Counter(parameter for part in module.modules() for parameter in part.parameters(recurse=False))
    return {parameter for parameter, count in uses.items() if count > 1}
