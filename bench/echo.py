"""Echo cancellation beside WebRTC's: python bench/echo.py SPEECH_FOLDER [--noise FILE ...]"""

import argparse
import itertools
import logging
from pathlib import Path

import numpy as np
import pywebrtc_audio
from echo_scenes import CHANGE, LENGTH, LOUDSPEAKERS, Scene, noisy_minute, random_scene, recordings
from measuring import print_table
from pystoi import stoi
from rich.progress import track

import robaudio
from robaudio.core.constants import RATE
from robaudio.files.folders import audio_in
from robaudio.files.reading import read_audio

SETTLED, MOVED = slice(3 * RATE, None), slice(CHANGE + 2 * RATE, CHANGE + 3 * RATE)
OURS = {"robaudio": {}, "with `subtraction`": {"suppressor": "subtraction"}}
WEBRTC = {"WebRTC": {}, "with its noise suppression": {"noise_suppression": True, "ns_level": 3}}
SYSTEMS = OURS | WEBRTC


def ours(heard: np.ndarray, reference: np.ndarray | None, **settings) -> tuple[np.ndarray, list]:
    """The output, and the times at which a start of speech is known."""
    front = robaudio.FrontEnd(**settings)
    chunk = front.process(heard, reference)
    starts = [e["time"] + front.latency for e in chunk.events if e["type"] == "speech_start"]
    return np.concatenate([chunk.speech, front.flush().speech]), starts


def webrtc(heard: np.ndarray, reference: np.ndarray, **settings) -> np.ndarray:
    """On the first microphone, and aligned with it."""

    def process(sound: np.ndarray, played: np.ndarray) -> np.ndarray:
        processor = pywebrtc_audio.AudioProcessor(RATE, echo_cancellation=True, **settings)
        return processor.process(sound.astype(np.float32), played.astype(np.float32))

    probe = np.random.default_rng(0).normal(0, 0.05, RATE // 4)
    latency = np.correlate(process(probe, 0 * probe), probe[:-512]).argmax()
    return np.pad(process(heard[:, 0], reference)[latency:], (0, latency))


def output_of(system: str, heard: np.ndarray, reference: np.ndarray) -> np.ndarray:
    if system in OURS:
        return ours(heard, reference, **OURS[system])[0]
    return webrtc(heard, reference, **WEBRTC[system])


def removed(system: str, heard: np.ndarray, reference: np.ndarray, span: slice = SETTLED) -> float:
    left = output_of(system, heard, reference)[span].std()
    return 20 * np.log10(heard[span, 0].std() / (left + 1e-12))


def intelligibility(system: str, scene: Scene, gain: float) -> float:
    output = output_of(system, scene.echo + gain * scene.person + scene.noise, scene.reference)
    return stoi(scene.target[SETTLED], output[SETTLED], RATE)


def interruption(scene: Scene, talks: bool = True, **settings) -> float:
    """Milliseconds from the person's first word until its `speech_start` is known."""
    heard = talks * scene.echo + scene.person * (np.arange(LENGTH) >= scene.onset)[:, None]
    _, starts = ours(heard + scene.noise, talks * scene.reference, **settings)
    delays = 1000 * (np.array(starts) - scene.onset / RATE)
    return delays[delays > 0].min(initial=np.inf)


def print_removal(scenes: list[Scene]) -> None:
    def row(title: str, score, chosen: list[Scene] = scenes, style: str = ".0f") -> list[str]:
        columns = ([score(system, scene) for scene in chosen] for system in SYSTEMS)
        return [title, *(f"{np.median(c):{style}} ({min(c):{style}})" for c in columns)]

    def alone(part: str, span: slice = SETTLED):
        return lambda system, s: removed(system, getattr(s, part) + s.noise, s.reference, span)

    rows = [
        row(
            f"echo removed, dB: `{name}`",
            alone("echo"),
            [s for s in scenes if s.loudspeaker == name],
        )
        for name in LOUDSPEAKERS
    ] + [
        row("all of those, from the first sample", alone("echo", slice(None))),
        row("350 to 900 ms late", alone("late")),
        row("clocks 100 ppm apart", alone("drifting")),
        row("2 to 3 s after the loudspeaker moves by 60°", alone("moved", MOVED)),
        row(
            "STOI of a person as loud as the echo", lambda *a: intelligibility(*a, 10), style=".2f"
        ),
        row("STOI of a person 20 dB under it", lambda *a: intelligibility(*a, 1), style=".2f"),
    ]
    print_table(["median (worst)", *SYSTEMS], rows)


def print_barge_in(scenes: list[Scene], minutes: list[tuple]) -> None:
    def row(title: str, talks: bool, **settings) -> list:
        delays = np.array([interruption(scene, talks, **settings) for scene in scenes])
        alone = sum(len(ours(s.echo + s.noise, s.reference, **settings)[1]) for s in scenes)
        noisy = sum(
            len(ours(talks * echo + noise, talks * reference, **settings)[1])
            for reference, echo, noise in minutes
        )
        return [
            title,
            f"{np.median(delays):.0f}",
            sum(delays <= 300),
            alone if talks else "",
            noisy,
        ]

    header = [
        "`barge_in`",
        "median delay, ms",
        f"noticed within 300 ms, of {len(scenes)}",
        f"false starts in {len(scenes)} quiet scenes",
        f"in {len(minutes)} minutes of noise",
    ]
    rows = [row(str(value), True, barge_in=value) for value in (0, 0.25, 0.5, 0.75, 1)]
    rows.append(row("0.5, with `subtraction`", True, suppressor="subtraction"))
    print_table(header, [*rows, row("the robot is silent", False)])


def print_recorded(paths: list[Path], voices: list[np.ndarray]) -> None:
    """A voice is added to each recording from 3 s on, at the echo's level."""
    rows = []
    for path in paths:
        audio, _ = read_audio(path)
        heard, reference = audio[:, :1], audio[:, 1]
        for title, span in ("whole", slice(None)), ("after 3 s", SETTLED):
            scores = (removed(system, heard, reference, span) for system in SYSTEMS)
            rows.append([f"`{path.stem}`, {title}, dB", *(f"{score:.0f}" for score in scores)])
        scores = []
        for voice in voices:
            voice = np.resize(voice, len(heard) - SETTLED.start)
            both = heard + np.pad(voice * heard.std() / voice.std(), (SETTLED.start, 0))[:, None]
            scores.append(
                [stoi(voice, output_of(s, both, reference)[SETTLED], RATE) for s in SYSTEMS]
            )
        rows.append(["STOI of a voice added to it", *(f"{s:.2f}" for s in np.mean(scores, 0))])
    print_table(["one microphone", *SYSTEMS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="a folder of clean speech")
    files = {"type": Path, "nargs": "*", "default": [], "metavar": "FILE"}
    parser.add_argument("--noise", **files, help="clatter, coughs or music: a minute of each")
    parser.add_argument("--recorded", **files, help="an echo alone, then its reference, at 16 kHz")
    parser.add_argument("--scenes", type=int, default=42)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(arguments.seed)
    speech, noises = recordings(audio_in(arguments.speech), rng), recordings(arguments.noise, rng)
    kinds = itertools.cycle(LOUDSPEAKERS)

    if arguments.recorded:
        print_recorded(arguments.recorded, list(itertools.islice(speech, 8)))
    count = track(range(arguments.scenes), "scenes", transient=True)
    scenes = [random_scene(rng, speech, next(kinds)) for _ in count]
    print_removal(scenes)
    print_barge_in(
        scenes, [noisy_minute(rng, speech, noises, next(kinds)) for _ in arguments.noise]
    )


if __name__ == "__main__":
    main()
