"""Echo cancellation beside WebRTC's, in simulated rooms: python bench/echo.py SPEECH_FOLDER

The robot's voice is 20 dB above the person's, and its loudspeaker clips at 0.3 of its peak.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pywebrtc_audio
from measuring import print_table
from pystoi import stoi
from rich.progress import track

import robaudio
from robaudio.core.constants import RATE
from robaudio.dsp.resampling import resample_array
from robaudio.files.folders import audio_in
from robaudio.files.reading import read_audio
from robaudio.simulation import Room
from robaudio.simulation.robot import TalkingRobot, first_syllable

LENGTH, SETTLED = 12 * RATE, 5 * RATE
MOVE, MOVED = 7 * RATE, slice(9 * RATE, 10 * RATE)
INTERRUPTION = "interruption to speech_start, ms"
SYSTEMS = {
    "robaudio": {},
    "subtraction": {"suppressor": "subtraction"},
    "low latency": {"low_latency": True},
    "WebRTC": None,
}


def voices(folder: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The folder's recordings, shuffled, at one peak level, for ever."""
    for path in itertools.cycle(rng.permutation(audio_in(folder))):
        audio, rate = read_audio(path)
        voice = resample_array(audio[:, 0], rate, RATE)
        yield 0.7 * voice / np.abs(voice).max()


def run(settings: dict | None, heard: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, list]:
    """The output, aligned with the input, and the times at which a start of speech is known."""
    if settings is None:
        output = pywebrtc_audio.EchoCanceller(RATE).process(heard[:, 0].copy(), reference)
        return np.roll(output, -WEBRTC_DELAY), []
    front = robaudio.FrontEnd(**settings)
    chunk = front.process(heard, reference)
    starts = [e["time"] + front.latency for e in chunk.events if e["type"] == "speech_start"]
    return np.concatenate([chunk.speech, front.flush().speech]), starts


def webrtc_delay() -> int:
    noise = np.random.default_rng(0).normal(0, 0.05, RATE).astype(np.float32)
    output = pywebrtc_audio.EchoCanceller(RATE).process(noise, 0 * noise)
    return int(np.argmax([noise[:-512] @ output[lag:][: RATE - 512] for lag in range(512)]))


WEBRTC_DELAY = webrtc_delay()


def random_robot(rng: np.random.Generator) -> tuple[TalkingRobot, dict]:
    robot = TalkingRobot(rng, Room(rt60=rng.uniform(0.3, 0.6), heading=rng.uniform(0, 360)))
    place = {"distance": rng.uniform(0.1, 0.5), "azimuth": rng.uniform(-180, 180)}
    return robot, {**place, "delay": rng.uniform(0.01, 0.296)}


def score_scene(rng: np.random.Generator, speech: Iterator, drift: float, systems: dict) -> dict:
    robot, place = random_robot(rng)
    reference, voice = (np.resize(next(speech), LENGTH) for _ in range(2))
    echo, noise = robot.echo(reference, **place), robot.noise(LENGTH)
    person, target = robot.person(voice)
    drifting = robot.echo(reference, **place, drift=drift)
    elsewhere = {"distance": 1.3 * place["distance"], "azimuth": place["azimuth"] + 60}
    moved = np.concatenate([echo[:MOVE], robot.echo(reference, **{**place, **elsewhere})[MOVE:]])
    onset = first_syllable(person, MOVE)
    interrupting = person * (np.arange(LENGTH) >= onset)[:, None]

    def score(settings: dict | None) -> dict:
        def reduction(sound: np.ndarray, span: slice = slice(SETTLED, None)) -> float:
            output, _ = run(settings, sound + noise, reference)
            return 20 * np.log10(sound[span, 0].std() / output[span].std())

        def intelligibility(sound: np.ndarray) -> float:
            output, _ = run(settings, sound + person + noise, reference)
            return stoi(target[SETTLED:], output[SETTLED:], RATE)

        _, starts = run(settings, echo + interrupting + noise, reference)
        delays = [1000 * (start - onset / RATE) for start in starts if start > onset / RATE]
        return {
            "echo removed, dB": reduction(echo),
            "  clocks 100 ppm apart": reduction(drifting),
            "  2 to 3 s after a move": reduction(moved, MOVED),
            "STOI while both talk": intelligibility(echo),
            "  STOI, clocks 100 ppm apart": intelligibility(drifting),
            INTERRUPTION: min(delays, default=np.inf),
        }

    return {name: score(settings) for name, settings in systems.items()}


def false_starts(rng: np.random.Generator, speech: Iterator, minutes: int, systems: dict) -> dict:
    """Every minute is a cold start in another room, with a new voice every ten seconds."""
    counts = dict.fromkeys(systems, 0)
    for _ in range(minutes):
        robot, place = random_robot(rng)
        reference = np.concatenate([np.resize(next(speech), 10 * RATE) for _ in range(6)])
        heard = robot.echo(reference, **place) + robot.noise(len(reference))
        for name, settings in systems.items():
            counts[name] += len(run(settings, heard, reference)[1])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder of clean speech")
    parser.add_argument("--scenes", type=int, default=40)
    parser.add_argument("--minutes", type=int, default=10, help="of the robot talking alone")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--low-latency", action="store_true", help="add a column for it")
    arguments = parser.parse_args()
    systems = {n: s for n, s in SYSTEMS.items() if n != "low latency" or arguments.low_latency}
    rng = np.random.default_rng(arguments.seed)
    speech = voices(arguments.speech, rng)

    scenes = [
        score_scene(rng, speech, (-1) ** index * 100e-6, systems)
        for index in track(range(arguments.scenes), "scenes", transient=True)
    ]
    rows = []
    ours = {name: settings for name, settings in systems.items() if settings is not None}
    for row in scenes[0]["robaudio"]:
        names, worst = (ours, max) if row == INTERRUPTION else (systems, min)
        columns = ([scene[name][row] for scene in scenes] for name in names)
        style = ".2f" if "STOI" in row else ".0f"
        rows.append([row, *(f"{np.median(c):{style}} ({worst(c):{style}})" for c in columns)])
    prompt = (sum(scene[name][INTERRUPTION] <= 300 for scene in scenes) for name in ours)
    rows.append([f"  within 300 ms, of {len(scenes)}", *map(str, prompt)])
    counts = false_starts(rng, speech, arguments.minutes, ours)
    rows.append([f"false starts in {arguments.minutes} minutes", *map(str, counts.values())])
    print_table(["median (worst)", *systems], rows)


if __name__ == "__main__":
    main()
