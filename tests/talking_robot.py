"""The scenes and measures of the echo tests."""

import functools

import numpy as np
import soundfile

import robaudio
from robaudio.core.constants import RATE
from robaudio.simulation import Room, pair
from robaudio.simulation.demo import SHIPPED_SPEECH
from robaudio.simulation.robot import TalkingRobot, first_syllable

LENGTH, SETTLED = 12 * RATE, 5 * RATE
PAIR = pair()

_SPEECH = soundfile.read(SHIPPED_SPEECH, dtype="float32")[0]
_FASTER = np.interp(np.arange(0, len(_SPEECH) - 1, 1.2), np.arange(len(_SPEECH)), _SPEECH)
VOICE = np.resize(_SPEECH, LENGTH)
# The one voice at hand, a fifth faster so that it is not the person's too.
REFERENCE = np.resize(np.roll(_FASTER, 3 * RATE), LENGTH).astype(np.float32)
CLIPPED = REFERENCE.clip(-0.3 * np.abs(REFERENCE).max(), 0.3 * np.abs(REFERENCE).max())


def talking_robot(seed=0, rt60=0.45, positions=PAIR):
    return TalkingRobot(np.random.default_rng(seed), Room(rt60=rt60), positions)


def echo_of(played=CLIPPED, seed=0, rt60=0.45, positions=PAIR, **place):
    """With the room's noise."""
    robot = talking_robot(seed, rt60, positions)
    return robot.echo(played, **place) + robot.noise(len(played))


@functools.cache
def parts():
    """The usual echo; the person; and the person's early sound."""
    return echo_of(), *talking_robot(7).person(VOICE)


def interrupting(after=8 * RATE):
    """The person from their next word on, and its time."""
    onset = first_syllable(parts()[1], after)
    return parts()[1] * (np.arange(LENGTH) >= onset)[:, None], onset / RATE


def run(heard, reference, **settings):
    front = robaudio.FrontEnd(**settings)
    chunk = front.process(heard, reference)
    return np.concatenate([chunk.speech, front.flush().speech]), chunk


def subtracted(heard, reference, **settings):
    """The microphones as they leave the canceller."""
    front, hops = robaudio.FrontEnd(**settings), []
    for start in range(0, len(heard), front.hop):
        front.process(heard[start:][: front.hop], reference[start:][: front.hop])
        hops.append(front._chain.intake.microphones.T.copy())
    return np.concatenate(hops)


def starts(chunk):
    return [event["time"] for event in chunk.events if event["type"] == "speech_start"]


def reduction(heard, output, start=SETTLED, stop=None):
    return 20 * np.log10(heard[start:stop, 0].std() / output[start:stop].std())
