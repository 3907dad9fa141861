"""One step of learning. On a GPU it is a CUDA graph, because its kernels are many and small."""

import copy
import functools
from collections.abc import Callable

import torch
from torch import nn

from robaudio.pipeline.suppression.features import BANDS
from robaudio.training.batches import Batch
from robaudio.training.loss import losses
from robaudio.training.model import Model
from robaudio.training.optimiser import Soap

_WEIGHT_DECAY = 0.02
_LONGEST_GRADIENT = 3.0
_AVERAGED_STEPS = 300
_REFRESH_STEPS = 20, 150  # between the optimiser's refreshes: at first, and in the end


class Learner(nn.Module):
    """The network, its running average, which is the result, and the optimiser."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.averaged = model, copy.deepcopy(model)
        self.optimiser = Soap(model.parameters(), _WEIGHT_DECAY)
        self._rate = torch.zeros_like(self.optimiser.count)
        self._step: Callable[[], None] | None = None
        self._next_refresh = 0

    def learn(self, batch: Batch, rate: float, steps: int) -> None:
        """`batch` is the same object each time, refilled; `steps` have been taken before."""
        self._step = self._step or self._prepare(batch)
        self._rate.fill_(rate)
        self._step()
        if steps >= self._next_refresh:
            self.optimiser.refresh()
            self._next_refresh = steps + min(max(steps // 10, _REFRESH_STEPS[0]), _REFRESH_STEPS[1])

    def _prepare(self, batch: Batch) -> Callable[[], None]:
        self._state = self.model.initial_state(len(batch.continues))
        step = functools.partial(self._descend, batch)
        return _as_graph(step) if self._rate.is_cuda else step

    def _descend(self, batch: Batch) -> None:
        wide, bands = self._state
        kept, weights = batch.continues[:, None], list(self.model.parameters())
        state = wide * kept, bands * kept.expand(-1, BANDS).reshape(-1, 1)
        terms, logits, state = self.model(batch.inputs, state)
        total = losses(terms, logits, batch.spectra, batch.labels)["total"]
        gradients = torch.autograd.grad(total, weights)
        with torch.no_grad():  # a graph cannot branch, so what is not finite becomes zero
            wide.copy_(state[0].nan_to_num())
            bands.copy_(state[1].nan_to_num())
            length = torch.cat([gradient.flatten() for gradient in gradients]).norm()
            scale = (_LONGEST_GRADIENT / length).clamp(max=1)
            self.optimiser.update([(g * scale).nan_to_num(0, 0, 0) for g in gradients], self._rate)
            self.model.constrain()
            share = (10 / (9 + self.optimiser.count)).clamp(min=1 / _AVERAGED_STEPS)
            for average, weight in zip(self.averaged.parameters(), weights, strict=True):
                average.lerp_(weight, share)


def _as_graph(step: Callable[[], None]) -> Callable[[], None]:
    torch.backends.cuda.matmul.allow_tf32 = True
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):  # libraries allocate on first use; the rate is still zero
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay
