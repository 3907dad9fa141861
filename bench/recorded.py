"""The front end on measured impulse responses and on real recordings."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import typer
from material import read
from measuring import print_table
from pystoi import stoi
from scipy import signal

import robaudio
from robaudio import simulation
from robaudio.cli.options import with_settings
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.dsp.resampling import resample_array
from robaudio.files.reading import read_audio
from robaudio.training.corpus import audio_files

app = typer.Typer(help=__doc__, add_completion=False)
SENTENCES = 12


def read_all(path: Path) -> np.ndarray:
    audio, rate = read_audio(path)
    return resample_array(audio, rate, RATE)


def lead(audio: np.ndarray, settings: Settings) -> np.ndarray:
    return audio[:, settings.microphones(audio.shape[1]).channels[0]]


def report(trials: list[tuple[np.ndarray, np.ndarray]], settings: Settings) -> None:
    """SI-SDR and STOI of each (target, mixture), before and after."""
    rows = []
    systems = {
        "unprocessed": lambda mixture: lead(mixture, settings),
        "enhanced": lambda mixture: robaudio.enhance(mixture, RATE, **settings.keywords()),
    }
    for name, system in systems.items():
        pairs = [(target, system(mixture)) for target, mixture in trials]
        sdr = np.mean([simulation.si_sdr(*pair) for pair in pairs])
        rows.append([name, f"{sdr:.2f}", f"{np.mean([stoi(*pair, RATE) for pair in pairs]):.3f}"])
    print_table(["", "SI-SDR (dB)", "STOI"], rows)


def sentences(folder: Path) -> list[np.ndarray]:
    return [np.pad(read(path), (RATE, RATE // 2)) for path in audio_files([folder])[:SENTENCES]]


def mix(speech: np.ndarray, target: np.ndarray, noise: np.ndarray, snr: float) -> tuple:
    level = 0.02 / speech[:, 0].std()
    return level * target, level * speech + 0.02 * noise / noise[:, 0].std() / 10 ** (snr / 20)


@app.command()
@with_settings()
def responses(settings: Settings, speech: Path, noise: Path, files: list[Path]) -> None:
    """Each sentence comes through one of the responses, and noise at 0 or 5 dB through the rest."""
    rng, paths = np.random.default_rng(0), [read_all(file) for file in files]
    noises, trials = [read(path) for path in audio_files([noise])], []
    for n, voice in enumerate(sentences(speech)):
        own, *others = paths[n % len(paths) :] + paths[: n % len(paths)]
        first = lead(own, settings)[:, None]
        early = first[: abs(first).argmax() + round(simulation.EARLY * RATE)]
        sound = noises[n % len(noises)]
        ambience = sum(
            simulation.play(simulation.looped(rng, sound, len(voice)), p) for p in others
        )
        target = simulation.play(voice, early)[:, 0]
        trials.append(mix(simulation.play(voice, own), target, ambience, 5 * (n % 2)))
    report(trials, settings)


@app.command()
@with_settings()
def robot(settings: Settings, speech: Path, noise: Path) -> None:
    """Simulated talkers at 0 or 5 dB over a pair's own recording of noise."""
    rng, recording, trials = np.random.default_rng(0), read_all(noise), []
    recording = recording[:, settings.microphones(recording.shape[1]).channels[:2]]
    positions = simulation.pair(settings.spacing or 0.0215)
    for n, voice in enumerate(sentences(speech)):
        scene = simulation.scene(rng, voice, azimuth=rng.uniform(-60, 60), positions=positions)
        own_noise = simulation.looped(rng, recording, len(voice))
        trials.append(mix(scene.speech, scene.target, own_noise, 5 * (n % 2)))
    report(trials, dataclasses.replace(settings, channels=None))


@app.command()
@with_settings()
def take(settings: Settings, recording: Path, close: Path) -> None:
    """A recording, scored against a close microphone's take of the same speech."""
    audio, target = read_all(recording), read_all(close)[:, 0]
    lag = abs(signal.correlate(lead(audio, settings), target)).argmax() - len(target) + 1
    target = np.pad(target[max(-lag, 0) :], (max(lag, 0), len(audio)))[: len(audio)]
    report([(target, audio)], settings)


def tracked(audio: np.ndarray, settings: Settings) -> list:
    return robaudio.FrontEnd(**settings.keywords()).process(audio).talkers


@app.command()
@with_settings()
def tracks(settings: Settings, files: list[Path]) -> None:
    """The direction of each talker in each recording."""
    for file in files:
        print(file.name, *(f"{each.azimuth:.0f}°" for each in tracked(read_all(file), settings)))


@app.command()
@with_settings()
def rotated(settings: Settings, files: list[Path]) -> None:
    """Add up two takes of one talker from a square, with the second's channels turned around it."""
    takes, errors, gains = [read_all(file) for file in files], [], []
    length = min(map(len, takes))
    for (first, second), turn in itertools.product(itertools.permutations(takes, 2), (1, 2, 3)):
        parts = [0.02 * each[:length] / each.std() for each in (first, np.roll(second, turn, 1))]
        parts[1] = np.roll(parts[1], RATE // 2, 0)  # the same words must not coincide
        together = tracked(sum(parts), settings)
        for part in parts:
            alone = tracked(part, settings)[0]
            offs = [abs((each.azimuth - alone.azimuth + 180) % 360 - 180) for each in together]
            own, heard = together[np.argmin(offs)].speech, lead(sum(parts), settings)
            before, after = (simulation.si_sdr(alone.speech, x[: len(own)]) for x in (heard, own))
            errors.append(min(offs))
            gains.append(after - before)
    print(f"{np.sum(np.array(errors) < 10)} of {len(errors)} talkers within 10° of their own take")
    print(f"SI-SDR against that take's output: {np.mean(gains):.1f} dB above the microphone")


if __name__ == "__main__":
    app()
