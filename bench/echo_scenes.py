"""Scenes of a talking robot, in pyroomacoustics' rooms and through imperfect loudspeakers."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyroomacoustics as pra

from robaudio.core.constants import RATE
from robaudio.dsp.resampling import resample_array
from robaudio.files.reading import read_audio
from robaudio.simulation import Room, looped, play
from robaudio.simulation.loudspeaker import UNTRAINED, lopsided_clipping, through
from robaudio.simulation.robot import ECHO_LEVEL, TalkingRobot, first_syllable

LENGTH, CHANGE = 12 * RATE, 7 * RATE
LOUDSPEAKERS = {"clean": (), **{f.__name__: (f,) for f in (lopsided_clipping, *UNTRAINED)}}


class PeerRoom(Room):
    def response(self, rng, positions, distance, azimuth, height=0.0):
        absorption, order = pra.inverse_sabine(self.rt60, self.size)
        room = pra.ShoeBox(
            self.size, RATE, materials=pra.Material(absorption), max_order=min(order, 45)
        )
        centre, angle = np.multiply(self.size, self.place), np.radians(azimuth)
        room.add_microphone_array((centre + np.pad(positions, ((0, 0), (0, 1)))).T)
        room.add_source(centre + np.array([-distance * np.sin(angle), distance * np.cos(angle), 0]))
        room.compute_rir()
        taps = min(len(each[0]) for each in room.rir)
        return np.stack([each[0][:taps] for each in room.rir], axis=1).astype(np.float32)


def recordings(paths: list[Path], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Shuffled, at one peak level, for ever."""
    for path in itertools.cycle(rng.permutation(paths)):
        audio, rate = read_audio(path)
        sound = resample_array(audio[:, 0], rate, RATE)
        yield 0.7 * (sound - sound.mean()) / np.abs(sound).max()


def random_robot(rng: np.random.Generator) -> tuple[TalkingRobot, dict]:
    room = PeerRoom(rt60=rng.uniform(0.3, 0.6), place=(*rng.uniform(0.3, 0.7, 2), 0.37))
    place = {"distance": rng.uniform(0.1, 0.5), "azimuth": rng.uniform(-180, 180)}
    return TalkingRobot(rng, room), {**place, "delay": rng.uniform(0.01, 0.3)}


@dataclass(frozen=True)
class Scene:
    """Parts of what the pair hears. The person is 20 dB under the echo."""

    loudspeaker: str
    reference: np.ndarray
    echo: np.ndarray
    late: np.ndarray  # the echo, 350 to 900 ms after the reference
    drifting: np.ndarray  # with clocks 100 ppm apart
    moved: np.ndarray  # from a loudspeaker that moves at CHANGE
    noise: np.ndarray
    person: np.ndarray
    target: np.ndarray
    onset: int  # of a word of the person's, soon after CHANGE


def random_scene(rng: np.random.Generator, speech: Iterator, loudspeaker: str) -> Scene:
    robot, place = random_robot(rng)
    reference, voice = (np.resize(next(speech), LENGTH) for _ in range(2))
    played = through(rng, reference, *LOUDSPEAKERS[loudspeaker])
    echo, (person, target) = robot.echo(played, **place), robot.person(voice)
    later = round((rng.uniform(0.35, 0.9) - place["delay"]) * RATE)
    elsewhere = {**place, "distance": 1.3 * place["distance"], "azimuth": place["azimuth"] + 60}
    return Scene(
        loudspeaker,
        reference,
        echo,
        np.pad(echo, ((later, 0), (0, 0)))[:LENGTH],
        robot.echo(played, **place, drift=rng.choice([-100e-6, 100e-6])),
        np.concatenate([echo[:CHANGE], robot.echo(played, **elsewhere)[CHANGE:]]),
        robot.noise(LENGTH),
        person,
        target,
        first_syllable(person, CHANGE),
    )


def noisy_minute(
    rng: np.random.Generator, speech: Iterator, noises: Iterator, loudspeaker: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A reference, its echo, and a noise 1.5 m away and 5 to 20 dB under the echo."""
    robot, place = random_robot(rng)
    reference = np.concatenate([np.resize(next(speech), 10 * RATE) for _ in range(6)])
    echo = robot.echo(through(rng, reference, *LOUDSPEAKERS[loudspeaker]), **place)
    response = robot.room.response(rng, robot.positions, 1.5, rng.uniform(-180, 180))
    noise = play(looped(rng, next(noises), len(reference)), response)
    noise *= ECHO_LEVEL / noise.std() * 10 ** rng.uniform(-1, -0.25)
    return reference, echo, noise + robot.noise(len(reference))
