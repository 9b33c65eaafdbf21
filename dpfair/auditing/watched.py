"""A learner whose canaries' gradients can be made any size, and whose noised gradients can be read."""

from collections.abc import Callable

from dpfair.engine.batch import Array
from dpfair.engine.one_pass import Learner


class Watched:
    """Wraps the real learner, which still finds the norms and forms the sum."""

    replayable = False

    def __init__(self, learner: Learner, watch: Callable[[Array], None] | None = None) -> None:
        """`watch` is called with each step's rows, once `gradients` holds what the optimiser receives."""
        self._learner, self._watch = learner, watch
        self.weights, self.gradients = learner.weights, learner.gradients
        self.outputs, self.prediction_rows = learner.outputs, learner.prediction_rows
        self.sizes: Array = 1.0  # multiplies the loss: one number, or (1, examples, 1)

    def forward(self, rows: Array, keys: Array | None) -> Array:
        self._rows = rows
        return self._learner.forward(rows, keys)

    def backward(self, gradients: Array, norms: bool) -> Array | None:
        gradients *= self.sizes
        return self._learner.backward(gradients, norms)

    def accumulate(self, scales: Array, keep: Array | None) -> None:
        self._learner.accumulate(scales, keep)

    def constrain(self) -> None:
        self._learner.constrain()
        if self._watch:
            self._watch(self._rows)
