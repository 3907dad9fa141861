"""Near misses: sounds that were, or nearly were, speech, and became no utterance."""

import math
from dataclasses import dataclass
from typing import Any

from robaudio.core.chunks import Chunk
from robaudio.core.constants import RATE
from robaudio.core.utterances import LEAD_IN

_SUSPECTED = 0.4  # a probability of speech
_SHORTEST, _SHORTEST_IGNORED = 0.04, 0.15  # s of it, for a spell to count
_BRIEF = 0.25  # s above the threshold, after which a start lacked only a direction
_LONGEST = 5.0  # s; a television is reported in pieces
_ANYONE = -1  # in place of a talker's lane


@dataclass
class Miss:
    """A spell of such sound. `reason` is ignored, robot, faint, brief or unplaced."""

    start: float
    end: float = 0.0
    seconds: float = 0.0  # without its pauses
    seconds_above: float = 0.0  # the threshold
    peak: float = 0.0
    threshold: float = 1.0
    under_robot: bool = False
    azimuth: float | None = None  # only of a voice that is ignored
    steered: bool = False  # while it was

    @property
    def reason(self) -> str:
        if self.azimuth is not None:
            return "ignored"
        if self.under_robot:
            return "robot"
        if not self.seconds_above:
            return "faint"
        return "brief" if self.seconds_above < _BRIEF else "unplaced"


def threshold_of(hop: Any) -> float:
    """The probability above which speech starts."""
    return 1 / (1 + math.exp(-hop["start_odds"]))


class NearMisses:
    """Give it every chunk in order."""

    def __init__(self) -> None:
        self._spells: dict[int, Miss] = {}  # by lane

    def add(self, chunk: Chunk, steered: bool) -> list[Miss]:
        """The misses that are now certain: no utterance that starts later will hold them."""
        hops, step, found = chunk.hops, chunk.hop / RATE, []
        talkers = hops["talkers"]
        ignored = (talkers["ignored"] & talkers["heard"]).tolist()
        rows = zip(hops["speech_probability"].tolist(), hops["in_speech"].tolist(), strict=True)
        for n, (probability, in_speech) in enumerate(rows):
            time = chunk.time + n * step
            found += [self._spells.pop(lane) for lane in self._over(time)]
            if in_speech:
                self._spells.pop(_ANYONE, None)
            elif probability > _SUSPECTED and not any(ignored[n]):
                spell = self._extend(_ANYONE, time, step)
                spell.peak, spell.threshold = max(spell.peak, probability), threshold_of(hops[n])
                spell.seconds_above += step * (probability > spell.threshold)
                spell.under_robot |= bool(hops["robot_speaks"][n])
            for lane, is_ignored in enumerate(ignored[n]):
                if is_ignored:
                    spell = self._extend(lane, time, step)
                    spell.azimuth = float(talkers["azimuth"][n, lane])
                    spell.steered |= steered
        return list(filter(_counts, found))

    def flush(self) -> list[Miss]:
        """Those under way, as they are."""
        spells, self._spells = self._spells, {}
        return list(filter(_counts, spells.values()))

    def _over(self, time: float) -> list[int]:
        return [
            lane
            for lane, spell in self._spells.items()
            if time - spell.end > LEAD_IN or spell.end - spell.start > _LONGEST
        ]

    def _extend(self, lane: int, time: float, step: float) -> Miss:
        spell = self._spells.setdefault(lane, Miss(time))
        spell.end, spell.seconds = time + step, spell.seconds + step
        return spell


def _counts(spell: Miss) -> bool:
    return spell.seconds >= (_SHORTEST if spell.azimuth is None else _SHORTEST_IGNORED)
