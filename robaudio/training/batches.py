"""Batches for truncated back-propagation: each row plays takes from start to end."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from robaudio.training.examples import Example
from robaudio.training.sources import Rng

ROWS, FRAMES = 16, 64
_REUSE = 5  # simulating an example costs about as much as training on it once
_POOL_EXAMPLES = 400  # about 2.5 GB


@dataclass(frozen=True)
class Batch:
    """The arrays of `Example`, as (FRAMES, rows, ...) float32."""

    inputs: Tensor
    spectra: Tensor
    activity: Tensor
    continues: Tensor  # (rows): 0 where an example begins, and the network's state must be cleared


def cut(places: Sequence[tuple[Example, int]], device: torch.device) -> Batch:
    """A batch from each row's example and first frame."""
    inputs, spectra, activity = (
        torch.from_numpy(np.stack([getattr(t, name)[at : at + FRAMES] for t, at in places], axis=1))
        for name in ("inputs", "spectra", "activity")
    )
    continues = torch.tensor([at > 0 for _, at in places])
    return Batch(*(each.to(device).float() for each in (inputs, spectra, activity, continues)))


class Replay:
    """Draws takes from a pool that `simulate` keeps renewing."""

    def __init__(self, rng: Rng, simulate: Callable[[], Example], device: torch.device) -> None:
        self._rng, self._simulate, self._device = rng, simulate, device
        self._pool = deque((simulate() for _ in range(ROWS)), _POOL_EXAMPLES)
        self._places = [(example, 0) for example in self._pool]
        self._drawn = 0

    def next_batch(self) -> Batch:
        batch = cut(self._places, self._device)
        self._places = [
            (example, at + FRAMES) if at + 2 * FRAMES <= len(example) else (self._draw(), 0)
            for example, at in self._places
        ]
        return batch

    def _draw(self) -> Example:
        self._drawn += 1
        if self._drawn % (_REUSE if len(self._pool) > 6 * ROWS else 2) == 0:
            self._pool.append(self._simulate())
            return self._pool[-1]
        return self._pool[self._rng.integers(len(self._pool))]
