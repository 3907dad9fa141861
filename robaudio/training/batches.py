"""Batches for truncated back-propagation: each row plays examples from start to end."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robaudio.training.examples import EXAMPLE_FRAMES, EXAMPLE_SHAPE, split
from robaudio.training.simulators import Simulators
from robaudio.training.sources import Rng

_SHAPES = {"cpu": (64, 16), "cuda": (96, 256)}  # frames and rows
_CPU_POOL_BYTES, _GPU_POOL_SHARE = 2.5e9, 0.6
_GPU_ROW_BYTES = 40e6  # for a row's activations and gradients
_LEAST_REUSE, _MOST_REUSE = 3, 30  # of an example: beyond them the simulators wait, or the learner
_CARRIED_OVER = 0.15  # the share of examples that inherit a state, as after hours of listening


@dataclass(frozen=True)
class Batch:
    """The parts of examples, as (frames, rows, ...) float32."""

    inputs: Tensor
    spectra: Tensor
    labels: Tensor
    continues: Tensor  # (rows): 0 where the network's state must be cleared


class Replay:
    """Draws examples from a pool on the device, which the simulators keep renewing."""

    def __init__(self, rng: Rng, simulators: Simulators, device: torch.device) -> None:
        (frames, rows), room = _SHAPES[device.type], _CPU_POOL_BYTES
        if device.type == "cuda":
            free = torch.cuda.mem_get_info()[0]
            rows, room = min(rows, int(0.3 * free / _GPU_ROW_BYTES) + 1), _GPU_POOL_SHARE * free
        capacity = int(room / (2 * math.prod(EXAMPLE_SHAPE)))
        self._rng, self._simulators, self._n_parts = rng, simulators, EXAMPLE_FRAMES // frames
        self._pool = torch.empty((capacity, *EXAMPLE_SHAPE), dtype=torch.half, device=device)
        self._parts = self._pool.view(-1, frames, EXAMPLE_SHAPE[1])
        self._example, self._part = np.zeros(rows, int), np.arange(rows) % self._n_parts
        self.made = self._drawn = 0
        shapes = (part.shape for part in split(torch.empty(frames, rows, EXAMPLE_SHAPE[1])))
        self._batch = Batch(*(torch.zeros(shape, device=device) for shape in (*shapes, (rows,))))

    def next_batch(self) -> Batch:
        """Refills and returns the same batch."""
        self._collect()
        batch, rng, rows = self._batch, self._rng, len(self._part)
        self._part = (self._part + 1) % self._n_parts
        fresh = (self._part == 0) | (self._drawn == 0)
        self._example[fresh] = rng.integers(min(self.made, len(self._pool)), size=fresh.sum())
        self._drawn += int(fresh.sum())
        batch.continues.copy_(torch.from_numpy(~fresh | (rng.random(rows) < _CARRIED_OVER)))
        chosen = torch.from_numpy(self._example * self._n_parts + self._part)
        parts = split(self._parts[chosen.to(self._pool.device)].transpose(0, 1))
        for target, part in zip((batch.inputs, batch.spectra, batch.labels), parts, strict=True):
            target.copy_(part)
        return batch

    def _collect(self) -> None:
        rows = len(self._part)
        while self.made < rows + self._drawn / _LEAST_REUSE:
            starved = self.made < rows / 2 + self._drawn / _MOST_REUSE
            for example in self._simulators.finished(wait=starved):
                self._pool[self.made % len(self._pool)].copy_(example)
                self.made += 1
            if not starved:
                return
