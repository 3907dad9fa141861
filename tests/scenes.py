"""Scenes and measures that several test modules share."""

import functools

import numpy as np
import soundfile

import robaudio
from robaudio import simulation
from robaudio.simulation.demo import SHIPPED_SPEECH

RATE = 16_000
SUPPRESSORS = ["learned", "subtraction"]
_RING = robaudio.Settings(array="respeaker-usb").microphones(6)
ARRAYS = {  # the settings, and the microphones' places
    "pair": ({}, simulation.pair()),
    "ring": ({"array": "respeaker-usb"}, _RING.positions),
}


def heard_by(array, sound):
    """The device's channels, from (samples, microphones)."""
    return sound if array == "pair" else np.pad(sound, ((0, 0), (1, 1)))


@functools.cache
def voices():
    """Three voices of unit power without pauses: the shipped one at three speeds."""
    frames = soundfile.read(SHIPPED_SPEECH)[0][:160_000].reshape(-1, 160)
    loud = np.convolve(frames.std(axis=1) > 0.2 * frames.std(), np.ones(6))[: len(frames)] > 0
    words = frames[loud].ravel() / frames[loud].std()
    speeds = (np.arange(0, len(words) - 1, speed) for speed in (1, 1.2, 0.85))
    return [
        np.roll(np.interp(at, np.arange(len(words)), words), 40_000 * n)
        for n, at in enumerate(speeds)
    ]


@functools.cache
def talker(snr=3, azimuth=25, spacing=0.0215, lead=1.0, **options):
    """The shipped voice, after `lead` seconds of noise alone."""
    voice = np.pad(soundfile.read(SHIPPED_SPEECH)[0], (round(lead * RATE), RATE))
    options = {"distance": 0.8, "positions": simulation.pair(spacing), **options}
    return simulation.scene(np.random.default_rng(1), voice, None, snr, azimuth, **options)


def quality(scene, audio=None, part=slice(None), mode="listen", **settings):
    """SI-SDR in dB of the enhanced mixture, or of `audio` in its place."""
    output = robaudio.enhance(
        scene.mixture if audio is None else audio, RATE, mode=mode, **settings
    )
    assert np.isfinite(output).all()
    return simulation.si_sdr(scene.target[part], output[part])


def unprocessed(scene, part=slice(None)):
    return simulation.si_sdr(scene.target[part], scene.mixture[part, 0])


def decibels(sound):
    return 10 * np.log10(np.mean(np.square(sound, dtype=float)))


def events_of(audio, kind, **settings):
    front = robaudio.FrontEnd(**settings)
    events = front.process(audio).events + front.flush().events
    return [event for event in events if event["type"] == kind]


def assert_speech_alternates(chunks):
    """Every start has its end before the next, and a talker's speech lies within anyone's."""
    open_now = set()
    for event in (event for chunk in chunks for event in chunk.events):
        who, _, edge = event["type"].partition("_")
        if edge in ("start", "end"):
            assert (event.get("talker") in open_now) == (edge == "end"), event
            assert None in open_now if who == "talker" else open_now <= {None}, event
            open_now ^= {event.get("talker")}
    assert not open_now
