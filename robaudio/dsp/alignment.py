"""Bringing a second signal, in blocks at a rate of its own, into step with the first."""

import math
from typing import Any

import numpy as np

from robaudio.compiled.structs import Floats, freeze, thaw
from robaudio.dsp.resampling import Resampler, new_resampler, resample

_SLACK = 2  # samples by which rounded block lengths may run ahead or behind


class Aligner:
    """Holds the blocks back by the resampler's look-ahead, so that no echo precedes its cause.

    Attributes:
        lag: samples by which it does.
    """

    def __init__(self, rate: int, reference_rate: int) -> None:
        self.rate, self.reference_rate = rate, reference_rate
        self.resampler = new_resampler(reference_rate, rate, [0, 1])
        self.lag = math.ceil((self.resampler.look_ahead + _SLACK + 2) * rate / reference_rate)
        self._blocks: Floats | None = None
        self._resampled = np.empty((2, 0), np.float32)
        self._taken = self._reference_taken = self._lanes = 0

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "resampler": freeze(self.resampler)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, resampler=thaw(Resampler, state["resampler"]))

    def expected(self, length: int) -> float:
        """Samples of the reference that last as long as a block of `length`."""
        return length * self.reference_rate / self.rate

    def align(self, block: Floats, reference: Floats | None) -> tuple[Floats, Floats | None]:
        """Both are (samples, channels), in and out. The reference has one or two."""
        self._taken += len(block)
        due = round(self.expected(self._taken)) - self._reference_taken
        self._lanes = max(self._lanes, 0 if reference is None else reference.shape[1])
        if reference is None or not len(reference):
            reference = np.zeros((max(due, 0), 1), np.float32)
        elif len(reference) < due - _SLACK:
            reference = np.pad(reference, ((0, due - _SLACK - len(reference)), (0, 0)), "edge")
        reference = reference[: max(due + _SLACK, 0)]
        self._reference_taken += len(reference)
        room = math.ceil(len(reference) * self.rate / self.reference_rate) + 2
        fresh = np.empty((2, room), np.float32)
        self.resampler.channels[1] = reference.shape[1] - 1
        _, made = resample(self.resampler, reference, 0, fresh, 0, room)
        resampled = np.concatenate([self._resampled, fresh[:, :made]], axis=1)
        blocks = np.concatenate([block[:0] if self._blocks is None else self._blocks, block])
        ready = max(len(blocks) - self.lag, 0)
        self._blocks, self._resampled = blocks[ready:], resampled[:, ready:]
        played = resampled[: self._lanes, :ready].T.copy() if self._lanes else None
        return blocks[:ready], played
