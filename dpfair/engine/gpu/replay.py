"""Run a step many times from fixed buffers, as a CUDA graph where possible."""

import torch
from torch.nn import functional

from dpfair.engine.device import Repeated

_WARM_UP_STEPS = 3  # libraries allocate and compile on first use, which a graph cannot record
_WIDTH_MULTIPLE = 16


class Replay:
    def __init__(self, step: Repeated, record: bool) -> None:
        self.step, self._record = step, record
        self._buffers: list[torch.Tensor] = []
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0

    def run(self, rows: torch.Tensor, *feeds: torch.Tensor) -> None:
        """Each argument has a leading axis of steps. A batch wider than the buffers widens them; none is ever cut."""
        if not self._buffers or rows.shape[2] > self._buffers[0].shape[1]:
            width = -(-rows.shape[2] // _WIDTH_MULTIPLE) * _WIDTH_MULTIPLE
            self._buffers = [rows.new_empty(rows.shape[1], width), *(torch.empty_like(feed[0]) for feed in feeds)]
            self._graph, self._calls = None, 0
        rows = functional.pad(rows, (0, self._buffers[0].shape[1] - rows.shape[2]), value=-1)
        for values in zip(rows, *feeds, strict=True):
            for buffer, value in zip(self._buffers, values, strict=True):
                buffer.copy_(value)
            self._advance()
            self.step.finish()

    def _advance(self) -> None:
        self._calls += 1
        if not self._record:
            self.step(*self._buffers)
        elif self._calls <= _WARM_UP_STEPS:  # real steps, on a side stream as torch's documentation asks
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                self.step(*self._buffers)
            torch.cuda.current_stream().wait_stream(stream)
        else:
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph):  # recording runs nothing
                    self.step(*self._buffers)
            self._graph.replay()
