"""Random scenes: who speaks where, in what noise, and where talker slots listen."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, signal

from robaudio.compiled.structs import Floats
from robaudio.core.constants import HOP, RATE
from robaudio.simulation.loudspeaker import random_loudspeaker
from robaudio.training import sources, speaking
from robaudio.training.corpus import Corpus
from robaudio.training.noises import Noises
from robaudio.training.setups import break_microphone
from robaudio.training.sources import decibels, log_uniform
from robaudio.training.speaking import Spans
from robaudio.training.stage import WALK, WARM_UP, Place, Stage, Talker

KINDS = {"one": 0.43, "several": 0.26, "commands": 0.09, "echo": 0.15, "nobody": 0.07}
MOST_AIMS = 2
ECHO_SEARCH = 50  # frames in which nothing yet tells the robot's voice from a person's


@dataclass(frozen=True)
class Aim:
    """A talker slot, which should keep `talker` alone, or nothing."""

    start: int  # its first frame; it takes over everyone's state from the one before
    azimuths: Floats  # (frames)
    talker: Talker | None


@dataclass(frozen=True)
class TrainingScene:
    """The loudest talker has unit power while they speak."""

    mixture: Floats  # (samples, microphones)
    talkers: list[Talker]
    reference: Floats  # what the robot's loudspeaker plays; empty if there is none
    aims: list[Aim]
    misled: Floats  # (frames): an azimuth that takes the place of the tracker's, or NaN


def random_scene(
    stage: Stage, corpus: Corpus, frames: int, kind: str | None = None
) -> TrainingScene:
    """Of `frames` hops, after ECHO_SEARCH more if the robot talks."""
    kind = kind or str(stage.rng.choice(list(KINDS), p=list(KINDS.values())))
    return _Director(stage, corpus, frames + ECHO_SEARCH * (kind == "echo")).scene(kind)


class _Director:
    def __init__(self, stage: Stage, corpus: Corpus, frames: int) -> None:
        self._stage, self._rng, self._corpus = stage, stage.rng, corpus
        self._frames, self._length, self._seconds = frames, frames * HOP, frames * HOP / RATE
        self._noises = Noises(stage, corpus, self._length)

    def scene(self, kind: str) -> TrainingScene:
        rng, setup = self._rng, self._stage.setup
        talkers = self._cast(kind)
        mixture, reference = self._noise(kind, talkers), np.zeros(0, np.float32)
        for talker in talkers:
            mixture += talker.heard
        if kind == "echo":
            echo, reference = self._echo()
            mixture += echo
        if rng.random() < 0.05:
            mixture, talkers = self._narrow_band(mixture, talkers)
        if rng.random() < 0.02:  # the gain is too high
            limit = rng.uniform(0.3, 0.7) * abs(mixture).max()
            mixture.clip(-limit, limit, out=mixture)
        if setup.skew:
            mixture[:, 1] = np.roll(mixture[:, 1], setup.skew)
        n_microphones = len(setup.positions)
        broken = n_microphones > 1 and rng.random() < (0.02 if n_microphones == 2 else 0.07)
        if broken:
            break_microphone(rng, mixture)
        aimed = setup.can_aim and not (broken and n_microphones < 4)
        aims = self._aims(talkers) if aimed else []
        return TrainingScene(mixture, talkers, reference, aims, self._misled())

    def _misled(self) -> Floats:
        """The tracker listens to the network: if that muted whom it misses, it would stay wrong."""
        rng, misled = self._rng, np.full(self._frames, np.nan, np.float32)
        widest = 180 if self._stage.setup.depth > 0.005 else 90
        for _ in range(rng.choice(3, p=[0.8, 0.12, 0.08])):
            start = max(int(rng.integers(-100, self._frames)), 0)
            misled[start : start + rng.integers(40, 300)] = rng.uniform(-widest, widest)
        return misled

    def _cast(self, kind: str) -> list[Talker]:
        rng, stage, seconds = self._rng, self._stage, self._seconds
        if kind == "nobody" or (kind == "echo" and rng.random() < 0.28):
            return []
        if kind == "several":
            return self._several()
        brief = kind == "commands" or (kind == "echo" and rng.random() < 0.6)
        spans = speaking.commands(rng, seconds) if brief else speaking.sentences(rng, seconds)
        places, moves = [stage.place(self._distance(kind == "echo"))], rng.random()
        if moves < 0.08:
            places = stage.walk(places[0])
        elif moves < 0.2:
            places += [stage.place(places[0].distance) for _ in range(rng.integers(1, 3))]
        return [self._talker(spans, places)]

    def _distance(self, near: bool = False) -> float:
        rng = self._rng
        return log_uniform(rng, 0.3, 2.2) if near or rng.random() < 0.58 else rng.uniform(1.3, 4.7)

    def _talker(self, spans: Spans, places: list[Place], level: float = 1.0) -> Talker:
        lead = 0
        if spans and spans[0][0] == 0 and self._rng.random() < 0.6:  # already in mid-sentence
            lead = WARM_UP
        spoken = speaking.speak(self._rng, self._corpus.speech, spans, lead + self._length)
        talker = self._stage.talker(spoken, places, level)
        return replace(talker, heard=talker.heard[lead:], early=talker.early[lead:])

    def _several(self) -> list[Talker]:
        rng, seconds, style = self._rng, self._seconds, self._rng.random()
        n = 2 if rng.random() < 0.8 else 3
        if style < 0.2:
            script = speaking.turns(rng, seconds, n)
        elif style < 0.48:  # beside a television
            other = speaking.commands if rng.random() < 0.6 else speaking.latecomer
            script = [speaking.without_end(seconds), *(other(rng, seconds) for _ in range(n - 1))]
        elif style < 0.58:
            script = [speaking.without_end(seconds)] * n
        else:
            script = [speaking.sentences(rng, seconds) for _ in range(n)]
        levels = np.array([decibels(rng, int(rng.choice([-4, -13])), 0) for _ in script])
        places: list[Place] = []
        for _ in script:
            distance = rng.uniform(0.6, 2.5) if rng.random() < 0.6 else self._distance()
            places.append(self._stage.place(distance, places if rng.random() < 0.94 else []))
        cast = zip(script, places, levels / levels.max(), strict=True)
        return [self._talker(spans, [place], float(level)) for spans, place, level in cast]

    def _noise(self, kind: str, talkers: list[Talker]) -> Floats:
        rng, places = self._rng, [talker.places[0] for talker in talkers]
        far = any(place.distance > 2.2 for place in places)
        quiet_share = {"one": 0.3 if far else 0.13, "several": 0.6, "commands": 0.65}.get(kind, 0.5)
        quiet, hiss = rng.random() < quiet_share, decibels(rng, -60, -32)
        if quiet:
            # A studio, or a simulator: up to 100 dB under the speech.
            studio = rng.random() < (0.5 if kind == "commands" else 0.2)
            hush = decibels(rng, -60, -10) if studio else 1.0
            level, hiss = hush * decibels(rng, -42, -14), hush * hiss
        else:
            gentle = far or kind in ("several", "commands")
            level = decibels(rng, *((-16, -1) if gentle else (-12, 4)))
        if rng.random() < 0.08:  # cheap microphones, and a soft voice
            hiss = decibels(rng, -30, -3)
        noise = self._noises.background(places, not talkers and rng.random() < 0.6) * level
        if rng.random() < {"nobody": 0.75, "echo": 0.35, "commands": 0.25}.get(kind, 0.09):
            noise += self._noises.events() * decibels(rng, -15, 5)
        white = self._stage.at_each_microphone(lambda: rng.random(self._length, np.float32) - 0.5)
        return noise + white * (hiss * math.sqrt(12))

    def _echo(self) -> tuple[Floats, Floats]:
        """The robot's voice at the microphones, and its reference. It talks from the start."""
        rng, length = self._rng, self._length
        spans = speaking.sentences(rng, self._seconds)
        spans = [(start - spans[0][0], seconds) for start, seconds in spans]
        reference = speaking.speak(rng, self._corpus.speech, spans, length)
        if rng.random() < 0.1:  # it plays music, or a chime, as well
            (sound,) = sources.recorded_noise(rng, self._corpus.noise, length)
            reference += sound * decibels(rng, -20, 0)
        delay = int(rng.integers(RATE // 4))
        played = np.pad(random_loudspeaker(rng, reference), (WARM_UP + delay, 0))[
            : WARM_UP + length
        ]
        heard = self._stage.near(played, self._stage.place(log_uniform(rng, 0.06, 0.6)))
        return heard * decibels(rng, 0, 25), reference

    def _narrow_band(self, mixture: Floats, talkers: list[Talker]) -> tuple[Floats, list[Talker]]:
        sos = signal.cheby1(8, 0.5, self._rng.uniform(3400, 7000), fs=RATE, output="sos")

        def narrow(sound: Floats) -> Floats:
            return signal.sosfilt(sos, sound, axis=0).astype(np.float32)

        return narrow(mixture), [replace(each, early=narrow(each.early)) for each in talkers]

    def _aims(self, talkers: list[Talker]) -> list[Aim]:
        """At those whom the array can tell from the rest, and at places where nobody is."""
        rng, stage, aims = self._rng, self._stage, []
        places = [place for talker in talkers for place in talker.places]
        if rng.random() < (0.2 if talkers else 0.55):
            machines = self._noises.places if rng.random() < 0.6 else []
            for place in [*machines, stage.place(1.0, places)]:
                if all(stage.gap(place, other) >= 1 for other in places):
                    aims.append(self._aim([place], None, talkers))
                    break
        for index in rng.permutation(len(talkers)):
            talker, rivals = talkers[index], talkers[:index] + talkers[index + 1 :]
            apart = all(stage.gap(talker.places[0], rival.places[0]) >= 1 for rival in rivals)
            if apart and (rivals or (len(talker.places) in (1, WALK) and rng.random() < 0.17)):
                aims.append(self._aim(talker.places, talker, [talker]))
        return aims[:MOST_AIMS]

    def _aim(self, places: list[Place], talker: Talker | None, causes: list[Talker]) -> Aim:
        """A user steers from the start; the tracker opens a slot on hearing one of `causes`."""
        rng, kind, latest = self._rng, self._rng.random(), self._frames * 2 // 3
        start = 1 if kind < 0.22 else int(rng.integers(1, latest // 2))
        if kind > 0.5 and causes:
            start = min(int(np.argmax(np.abs(causes[0].early) > 0.05)) // HOP, latest)
            start += int(rng.integers(2, 30))
        azimuths = np.array([place.azimuth for place in places])
        if self._stage.setup.depth <= 0.005:  # to a line, someone above it seems nearer broadside
            sides, trust = np.array([place.side for place in places]), rng.choice([0, 0, 0, 0.5])
            azimuths = np.degrees(np.arcsin(sides + trust * (np.sin(np.radians(azimuths)) - sides)))
        path = azimuths[np.arange(self._frames) * len(places) // self._frames]
        waver = sources.wander(rng, self._length, rng.uniform(0.3, 3))[::HOP]
        error = rng.normal(0, 3) + rng.choice([0, 1, 2.5]) * waver
        return Aim(start, (ndimage.uniform_filter1d(path, 15) + error).astype(np.float32), talker)
