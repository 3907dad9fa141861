"""Several people at once: separation, turns, commands beside a television, and false tracks."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from material import Material, arguments, read
from measuring import print_table
from pystoi import stoi
from rooms import ARRAYS, LEVEL, Hall, as_heard_by

import robaudio
from robaudio.core.chunks import Chunk
from robaudio.core.constants import HOP, RATE
from robaudio.core.utterances import Utterance
from robaudio.simulation import looped, si_sdr
from robaudio.training.sources import steady_noise

Figures = Iterator[tuple[str, float]]


@dataclass
class Scene:
    sound: np.ndarray  # (samples, 5)
    targets: list[np.ndarray]
    azimuths: list[float]
    spans: list[tuple[int, float, float]]  # who, from and until when


@dataclass
class Run:
    chunk: Chunk
    utterances: list[Utterance]
    ends: list[float]  # when each utterance was handed over, for those that ended by themselves

    def voice_nearest(self, azimuth: float) -> np.ndarray:
        talkers = [talker for talker in self.chunk.talkers if apart(talker.azimuth, azimuth) < 30]
        return sum((talker.speech for talker in talkers), 1e-9 * self.chunk.speech)

    def utterances_from(self, azimuth: float) -> list[Utterance]:
        return [each for each in self.utterances if apart(each.azimuth, azimuth) < 30]


def apart(first: float, second: float) -> float:
    return abs((first - second + 180) % 360 - 180)


def run(array: str, scene: Scene, **settings: object) -> Run:
    front = robaudio.FrontEnd(**ARRAYS[array], **settings)
    chunk = front.process(as_heard_by(array, scene.sound))
    ends = [event["time"] for event in chunk.events if event["type"] == "talker_end"]
    return Run(chunk, [*chunk.utterances, *front.flush().utterances], ends)


class Scenes:
    """Two talkers 60 to 90° apart and 1 to 2 m away, at RT60 0.3 to 0.6 s; noise 20 dB down."""

    def __init__(self, material: Material) -> None:
        self.material, self.rng = material, material.rng
        self.hall = Hall(self.rng, self.rng.uniform(0.3, 0.6))
        gap, middle = self.rng.uniform(60, 90) * self.rng.choice([-1, 1]), self.rng.uniform(-15, 15)
        self.azimuths, self.distances = (
            [middle - gap / 2, middle + gap / 2],
            self.rng.uniform(1, 2, 2),
        )

    def words(self, seconds: float) -> np.ndarray:
        """One reader, with every pause cut to 0.15 s."""
        frames = read(self.material.talker())
        frames = frames[: len(frames) // 160 * 160].reshape(-1, 160)
        loud = frames.std(axis=1) > 0.15
        kept = frames[np.convolve(loud, np.ones(15))[: len(loud)] > 0]
        return np.resize(kept.ravel() / kept.std(), round(seconds * RATE)).astype(np.float32)

    def noise(self, length: int, crowd: bool) -> np.ndarray:
        noise = self.material.babble(length) if crowd else self.material.noise()
        return self.hall.ambience([looped(self.rng, noise, length) for _ in range(4)])

    def scene(
        self, seconds: float, spans: list[tuple[int, float, float]], second_db: float = 0
    ) -> Scene:
        dry = np.zeros((2, round(seconds * RATE)), np.float32)
        for who, start, stop in spans:
            words = self.words(stop - start) * 10 ** (who * second_db / 20)
            dry[who, round(start * RATE) :][: len(words)] = words
        heard, targets = zip(*map(self.hall.voice, dry, self.azimuths, self.distances), strict=True)
        noise = (
            0.1 * min(1, 10 ** (second_db / 40)) * self.noise(dry.shape[1], self.rng.random() < 0.5)
        )
        sound = self.hall.recorded(sum(heard) + noise)
        return Scene(sound, [LEVEL * each for each in targets], self.azimuths, spans)

    def three(self) -> Scene:
        """At once, 45 to 60° apart, 1 to 2 m away and well above the array."""
        azimuths = self.rng.uniform(-10, 10) + self.rng.uniform(45, 60) * np.arange(-1, 2)
        distances, rises = self.rng.uniform(1, 2, 3), self.rng.uniform(0.3, 0.8, 3)
        places = zip(
            azimuths, distances, np.minimum(self.hall.height + rises * distances, 2.6), strict=True
        )
        heard = sum(self.hall.voice(self.words(5), *place)[0] for place in places)
        return Scene(
            self.hall.recorded(heard + 0.1 * self.noise(len(heard), False)), [], list(azimuths), []
        )

    def walking(self) -> Scene:
        """From −50 to 50° in 5 s, in steps of 10° that fade into each other."""
        dry, azimuths = self.words(6), np.arange(-50.0, 51, 10)
        place = np.clip(np.arange(len(dry)) / RATE * 20 - 60, -50, 50)
        parts = (dry * np.maximum(1 - abs(place - each) / 10, 0) for each in azimuths)
        heard = sum(
            self.hall.voice(part, each, 1.5)[0] for part, each in zip(parts, azimuths, strict=True)
        )
        return Scene(
            self.hall.recorded(heard + 0.3 * self.noise(len(dry), False)),
            [],
            list(place[::HOP]),
            [],
        )

    def beside_fan(self) -> Scene:
        """The first talker from 5 s on, and a machine as loud 15 cm away, toward the second."""
        heard, _ = self.hall.voice(
            np.pad(self.words(5), (5 * RATE, 0)), self.azimuths[0], self.distances[0]
        )
        fan, _ = self.hall.voice(
            steady_noise(self.rng, len(heard)), self.azimuths[1], 0.15, self.hall.height
        )
        return Scene(self.hall.recorded(heard + fan), [], self.azimuths, [])

    def alone(self, far: bool) -> Scene:
        """30 s of one talker: in a lobby at 0 to 5 dB, or 2.5 to 4 m away at 10 to 25 dB."""
        rng = self.rng
        self.hall = Hall(rng, rng.uniform(0.6, 1.0) if far else rng.uniform(0.4, 0.8))
        place = rng.uniform(-70, 70), rng.uniform(2.5, 3.9) if far else rng.uniform(1, 2)
        dry = np.concatenate([np.pad(self.words(4), (RATE, 0)) for _ in range(6)])
        heard, target = self.hall.voice(dry, *place)
        noise = self.noise(len(dry), rng.random() < 0.5)
        if not far and rng.random() < 0.5:
            machine = looped(rng, self.material.noise(), len(dry))
            noise = (
                0.45 * noise
                + 0.9 * self.hall.voice(machine, place[0] - np.copysign(75, place[0]), 2.0)[0]
            )
        snr = rng.uniform(10, 25) if far else rng.uniform(0, 5)
        sound = self.hall.recorded(heard + noise * 10 ** (-snr / 20))
        return Scene(sound, [LEVEL * target], [place[0]], [])


def together(array: str, scene: Scene) -> Figures:
    result = run(array, scene, mode="listen")
    everyone = result.chunk.speech
    for target, azimuth in zip(scene.targets, scene.azimuths, strict=True):
        target = target[: len(everyone)]
        yield (
            "both at once: each one's own audio, SI-SDR (dB)",
            si_sdr(target, result.voice_nearest(azimuth)),
        )
        gain = stoi(target, everyone, RATE) - stoi(target, scene.sound[: len(target), 0], RATE)
        yield "each one's STOI in `chunk.speech`, less that of the microphone", gain


def turns(array: str, scene: Scene) -> Figures:
    found = run(array, scene).utterances
    for who, start, stop in scene.spans:
        over = [each for each in found if min(each.end, stop) - max(each.start, start) > 0.3]
        whole = len(over) == 1 and over[0].start < start + 0.05 and over[0].end > stop - 0.1
        yield "turns 0.3 s apart: one whole utterance each (%)", 100 * whole
        near = whole and apart(over[0].azimuth, scene.azimuths[who]) < 10
        yield "and within 10° (%)", 100 * near


def television(array: str, scene: Scene) -> Figures:
    person, set_azimuth = scene.azimuths
    for sectors in None, [(set_azimuth - 25, set_azimuth + 25)]:
        result = run(array, scene, ignore=sectors)
        for _, start, stop in scene.spans[1:]:
            over = [e for e in result.utterances_from(person) if e.start < stop and e.end > start]
            whole = len(over) == 1 and over[0].start < start + 0.05 and stop - 0.1 < over[0].end
            ended = whole and any(over[0].end <= end < stop + 1 for end in result.ends)
            name = (
                "the same, with its sector ignored"
                if sectors
                else "commands beside a voice 5 dB down: whole, and ended within 1 s"
            )
            yield f"{name} (%)", 100 * ended
    for name, heard in ("ignored", result), ("steered-away", run(array, scene, direction=person)):
        alone = slice(0, round((scene.spans[1][1] - 0.1) * RATE))
        drop = scene.sound[alone, 0].std() / (heard.chunk.speech[alone].std() + 1e-9)
        yield f"the {name} voice alone: dB down, up to 40", min(20 * np.log10(drop), 40)
        strays = len(heard.utterances) - len(heard.utterances_from(person))
        strays += sum(each.end < scene.spans[1][1] for each in heard.utterances_from(person))
        yield f"utterances of the {name} voice, in a scene", strays


def newcomer(array: str, scene: Scene) -> Figures:
    result, start = run(array, scene), scene.spans[1][1]
    theirs = [each for each in result.utterances_from(scene.azimuths[1]) if each.end > start]
    starts = {(e["talker"], e["time"]) for e in result.chunk.events if e["type"] == "talker_start"}
    found = min(
        (time for who, time in starts if theirs and who == theirs[0].talker and time > start),
        default=99,
    )
    yield "a newcomer 12 dB down: found within 0.5 s (%)", 100 * (found < start + 0.5)
    yield "within 1 s (%)", 100 * (found < start + 1)
    yield (
        "their first word is in their utterance (%)",
        100 * bool(theirs and theirs[0].start < start + 0.05),
    )


def three(array: str, scene: Scene) -> Figures:
    talkers = run(array, scene).chunk.talkers
    found = [
        any(apart(each.azimuth, azimuth) < 10 for each in talkers) for azimuth in scene.azimuths
    ]
    yield "three at once for 5 s: tracked within 10° (%)", 100 * np.mean(found)
    yield "other tracks, in a scene", len(talkers) - sum(found)


def walking(array: str, scene: Scene) -> Figures:
    chunk = run(array, scene).chunk
    yield "walking at 20° a second: one id (%)", 100 * (len(chunk.talkers) == 1)
    yield (
        "its mean error (°)",
        np.nanmean(apart(chunk.azimuth, np.array(scene.azimuths)[: len(chunk.hops)])),
    )


def beside_fan(array: str, scene: Scene) -> Figures:
    errors = [
        apart(talker.azimuth, scene.azimuths[0]) for talker in run(array, scene).chunk.talkers
    ]
    yield "a fan 15 cm away: the talker's is the only track (%)", 100 * (len(errors) == 1)
    yield "its error (°)", max(errors, default=180)


def alone(array: str, scene: Scene) -> Figures:
    chunk = run(array, scene).chunk
    extra = max(len(chunk.talkers) - 1, 0)
    yield "one talker: false tracks in ten minutes", extra * 600 * RATE / len(scene.sound)
    yield (
        "share of the time with a second slot running (%)",
        100 * (chunk.hops["talkers"]["source"] == 2).any(axis=1).mean(),
    )


def render(material: Material) -> Iterator[tuple[object, Scene]]:
    for n in range(material.count):
        scenes = Scenes(material)
        yield together, scenes.scene(10, [(0, 0.2 + n % 3 / 2, 9.5), (1, 0.5, 9.5)])
        yield turns, scenes.scene(11, [(k % 2, 1 + 2.3 * k, 3 + 2.3 * k) for k in range(4)])
        yield television, scenes.scene(15, [(1, 0, 15), (0, 3, 5), (0, 7, 9), (0, 11, 13)], -5)
        yield newcomer, scenes.scene(7, [(0, 0.5, 7), (1, 4, 7)], -12)
        yield three, scenes.three()
        yield walking, scenes.walking()
        yield beside_fan, scenes.beside_fan()
        yield alone, scenes.alone(far=False)
        yield alone, scenes.alone(far=True)


def measure(cases) -> dict[str, dict[str, list[float]]]:
    figures = defaultdict(functools.partial(defaultdict, list))
    for judge, scene in cases:
        for array in ARRAYS:
            for name, value in judge(array, scene):
                figures[name][array].append(value)
    return figures


def main() -> None:
    figures = measure(render(Material(arguments(__doc__).parse_args())))
    rows = (
        [name, *(f"{np.mean(each):.3g}" for each in by_array.values())]
        for name, by_array in figures.items()
    )
    print_table(["", *ARRAYS], rows)


if __name__ == "__main__":
    main()
