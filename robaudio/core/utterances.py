"""Whole utterances, cut from a stream of chunks for a recogniser."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Floats
from robaudio.core.chunks import Chunk, to_pcm16
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings

LEAD_IN = 0.7  # seconds kept from before the start was noticed: a faint first word fits
TAIL = 0.25  # seconds kept of the closing pause
_CUT_SEARCH = 0.25  # share of an over-long utterance, at its end, in which the cut may fall


@dataclass(frozen=True)
class Utterance:
    """`start` and `end` are the times of its samples; `azimuth` is NaN with one microphone."""

    speech: Floats
    start: float
    end: float
    azimuth: float

    @property
    def pcm16(self) -> NDArray[np.int16]:
        return to_pcm16(self.speech)


@dataclass(frozen=True, slots=True)
class _Piece:
    """One hop."""

    time: float
    speech: Floats
    heading: complex  # the azimuth as a vector as long as its confidence; 0 without one


class Utterances:
    """Give it every chunk in order. A gap in the chunks' times ends an utterance."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings or Settings()
        self._pieces: deque[_Piece] = deque()
        self._open = False
        self._next_time = 0.0

    def add(self, chunk: Chunk) -> list[Utterance]:
        """The utterances that this chunk completes."""
        speech, seconds = chunk.speech, chunk.hop / RATE
        if not len(speech):
            return []
        finished = self.flush() if chunk.time - self._next_time > 2 * seconds else []
        self._next_time = chunk.time + len(speech) / RATE
        hops: NDArray[Any] = chunk.hops
        headings = np.nan_to_num(
            (hops["confidence"] + 1e-3) * np.exp(1j * np.radians(chunk.azimuth))
        )
        longest, pieces = int(self._settings.longest_utterance / seconds), self._pieces
        for index, in_speech in enumerate(hops["in_speech"].tolist()):
            samples = speech[index * chunk.hop :][: chunk.hop]
            pieces.append(_Piece(chunk.time + index * seconds, samples, headings[index]))
            if self._open and not in_speech:
                unwanted = int(max(self._settings.pause - TAIL, 0) / seconds)
                finished += self._take(len(pieces) - unwanted)
            elif in_speech and len(pieces) >= longest:
                finished += self._take(self._quietest_cut())
            self._open = in_speech
            while not in_speech and len(pieces) * seconds > LEAD_IN:
                pieces.popleft()
        return finished

    def flush(self) -> list[Utterance]:
        """The utterance under way, if there is one."""
        finished = self._take(len(self._pieces)) if self._open else []
        self._pieces.clear()
        self._open = False
        return finished

    def _quietest_cut(self) -> int:
        first = int((1 - _CUT_SEARCH) * len(self._pieces))
        energies = [piece.speech @ piece.speech for piece in list(self._pieces)[first:]]
        return first + int(np.argmin(energies)) + 1

    def _take(self, count: int) -> list[Utterance]:
        if count <= 0:
            return []
        pieces = [self._pieces.popleft() for _ in range(count)]
        speech, start = np.concatenate([piece.speech for piece in pieces]), pieces[0].time
        heading = sum(piece.heading for piece in pieces)
        azimuth = float(np.angle(heading, deg=True)) if heading else math.nan
        return [Utterance(speech, start, start + len(speech) / RATE, azimuth)]
