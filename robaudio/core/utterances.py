"""Whole utterances, each one person's, cut from a stream of chunks for a recogniser."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Floats
from robaudio.core.chunks import OWN, TALKER_ENDED, Chunk, Hop, to_pcm16, voice_in
from robaudio.core.constants import MOST_TALKERS, RATE
from robaudio.core.settings import Settings

LEAD_IN = 0.7  # seconds kept from before the start was noticed: a faint first word fits
TAIL = 0.25  # seconds kept of the closing pause
_CUT_SEARCH = 0.25  # share of an over-long utterance, at its end, in which the cut may fall
_BATCH = 64  # hops that wait to be sorted, since NumPy's calls cost more than a hop


@dataclass(frozen=True)
class Utterance:
    """`start` and `end` are the times of its samples; `azimuth` is NaN with one microphone."""

    speech: Floats
    start: float
    end: float
    azimuth: float
    talker: int  # the id

    @property
    def pcm16(self) -> NDArray[np.int16]:
        return to_pcm16(self.speech)


@dataclass
class _Draft:
    """An utterance under way. Hops count from the start of the gapless run."""

    talker: int
    first: int
    hops: int = 0
    pieces: list[Floats] = field(default_factory=list)  # each (hops, samples)
    # For each hop, the azimuth as a vector as long as its confidence; 0 without one.
    directions: list[NDArray[np.complex64]] = field(default_factory=list)


class Utterances:
    """Give it every chunk in order. A gap in the chunks' times ends the utterances under way."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._longest = (settings or Settings()).longest_utterance
        self._hop = 0
        self._restart(0.0)

    def __copy__(self) -> "Utterances":
        """One that goes on by itself. Arrays are shared, since none is written twice."""
        twin = object.__new__(Utterances)
        vars(twin).update(vars(self), _waiting=self._waiting[:], _taken=self._taken[:])
        twin._drafts = {
            lane: replace(draft, pieces=draft.pieces[:], directions=draft.directions[:])
            for lane, draft in self._drafts.items()
        }
        return twin

    def _restart(self, time: float) -> None:
        self._origin, self._samples, self._sorted, self._due = time, 0, 0, 0
        self._waiting: list[NDArray[Any]] = []
        self._earlier = np.empty(0, Hop.dtype)  # the last LEAD_IN of the sorted hops
        self._drafts: dict[int, _Draft] = {}  # by lane
        self._taken = [0] * MOST_TALKERS  # the hop at which each lane's last utterance ended

    def add(self, chunk: Chunk, events: int | None = None) -> list[Utterance]:
        """The utterances that this chunk completes. `events` are its hops' bits, if known."""
        if not chunk.length:
            return []
        finished = []
        if not self._samples or chunk.time - self._origin > (self._samples + 2 * chunk.hop) / RATE:
            finished, self._hop = self.flush(), chunk.hop
            self._restart(chunk.time)
        self._samples += chunk.length
        self._waiting.append(chunk.hops)
        events = int(np.bitwise_or.reduce(chunk.hops["events"])) if events is None else events
        if events & TALKER_ENDED or self._samples >= self._due:
            finished += self._sort()
        return finished

    def flush(self) -> list[Utterance]:
        """Those under way, as they are."""
        finished = self._sort()
        finished += [self._take(draft, draft.hops) for draft in self._drafts.values() if draft.hops]
        self._restart(0.0)
        return finished

    def _sort(self) -> list[Utterance]:
        """Hand the waiting hops to their talkers."""
        if not self._waiting:
            return []
        hops = self._waiting[0] if len(self._waiting) == 1 else _joined(self._waiting)
        found, active = [], np.ravel(hops["talkers"]["in_speech"].any(axis=0)).tolist()
        for lane in range(MOST_TALKERS):
            if active[lane] or lane in self._drafts:
                found += self._follow(hops, lane)
        kept = round(LEAD_IN * RATE / self._hop)
        self._earlier = _joined([self._earlier, hops[-kept:]])[-kept:]
        self._waiting, self._sorted = [], self._sorted + len(hops)
        limits = [draft.first + self._most_hops for draft in self._drafts.values()]
        self._due = self._hop * min([self._sorted + min(_BATCH, self._most_hops - kept), *limits])
        return [utterance for _, utterance in sorted(found, key=lambda each: each[0])]

    @property
    def _most_hops(self) -> int:
        return int(self._longest * RATE / self._hop)

    def _follow(self, hops: NDArray[Any], lane: int) -> list[tuple[int, Utterance]]:
        """One lane's finished utterances, each with the hop that finished it."""
        talker, found, position = hops["talkers"][:, lane], [], 0
        changes = np.diff(talker["in_speech"], prepend=lane in self._drafts).nonzero()[0].tolist()
        for change in [*changes, len(hops)]:
            if draft := self._drafts.get(lane):
                self._extend(draft, hops[position:change], lane)
                while draft.hops >= self._most_hops:
                    found.append(
                        (draft.first + self._most_hops, self._take(draft, self._quietest(draft)))
                    )
            if change == len(hops):
                break
            now, position = self._sorted + change, change
            if not draft:
                self._begin(hops, change, lane)
                continue
            unwanted = max(int(talker["silence"][change] - TAIL * RATE) // self._hop - 1, 0)
            if draft.hops > unwanted:
                found.append((now, self._take(draft, draft.hops - unwanted)))
            self._taken[lane] = self._drafts.pop(lane).first
        return found

    def _begin(self, hops: NDArray[Any], start: int, lane: int) -> None:
        talker, now = hops["talkers"][start, lane], self._sorted + start
        allowed = min(int(talker["lead_in"]), round(LEAD_IN * RATE)) // self._hop
        lead = min(allowed, now - self._taken[lane])
        draft = self._drafts[lane] = _Draft(int(talker["id"]), now - lead)
        self._extend(draft, self._earlier[len(self._earlier) - max(lead - start, 0) :], lane)
        self._extend(draft, hops[max(start - lead, 0) : start], lane)

    def _extend(self, draft: _Draft, hops: NDArray[Any], lane: int) -> None:
        talker = hops["talkers"][:, lane]
        own = (talker["source"] == OWN) & ((talker["id"] == draft.talker) | (talker["id"] == 0))
        weights = talker["confidence"] * talker["voiced"] + 1e-3 * talker["in_speech"]
        directions = weights * np.exp(1j * np.radians(talker["azimuth"]))
        draft.pieces.append(voice_in(hops, lane, self._hop, own))
        draft.directions.append(np.where(np.isnan(directions), 0, directions))
        draft.hops += len(hops)

    def _quietest(self, draft: _Draft) -> int:
        first, draft.pieces = (
            int((1 - _CUT_SEARCH) * self._most_hops),
            [_whole(draft.pieces)],
        )
        return (
            first
            + int(np.square(draft.pieces[0][first : self._most_hops]).sum(axis=1).argmin())
            + 1
        )

    def _take(self, draft: _Draft, count: int) -> Utterance:
        """The draft's first hops; it keeps the rest."""
        samples, directions = _whole(draft.pieces), _whole(draft.directions)
        speech = samples[:count].flatten()[: self._samples - draft.first * self._hop]
        start, direction = self._origin + draft.first * self._hop / RATE, directions[:count].sum()
        draft.pieces, draft.directions = [samples[count:]], [directions[count:]]
        draft.first, draft.hops = draft.first + count, draft.hops - count
        azimuth = float(np.angle(direction, deg=True)) if direction else math.nan
        return Utterance(speech, start, start + len(speech) / RATE, azimuth, draft.talker)


def _whole(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _joined(runs: list[NDArray[Any]]) -> NDArray[Any]:
    """np.concatenate would spend longer on comparing their fields than on copying them."""
    return np.frombuffer(b"".join(run.tobytes() for run in runs), Hop.dtype)
