"""The front end on measured impulse responses and on real recordings."""

from pathlib import Path

import numpy as np
import typer
from material import read
from measuring import print_table
from pystoi import stoi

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


def read_pair(path: Path, settings: Settings) -> np.ndarray:
    audio, rate = read_audio(path)
    return resample_array(audio[:, settings.microphones(audio.shape[1]).channels[:2]], rate, RATE)


def report(trials: list[tuple[np.ndarray, np.ndarray]], settings: Settings) -> None:
    """SI-SDR and STOI of each (target, pair's mixture), before and after."""
    keywords, rows = {**settings.keywords(), "channels": None}, []
    systems = {
        "unprocessed": lambda mixture: mixture[:, 0],
        "enhanced": lambda mixture: robaudio.enhance(mixture, RATE, **keywords),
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
    rng, paths = np.random.default_rng(0), [read_pair(file, settings) for file in files]
    noises, trials = [read(path) for path in audio_files([noise])], []
    for n, voice in enumerate(sentences(speech)):
        own, *others = paths[n % len(paths) :] + paths[: n % len(paths)]
        early = own[: abs(own[:, 0]).argmax() + round(simulation.EARLY * RATE), :1]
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
    """Simulated talkers at 0 or 5 dB over an array's own recording of noise."""
    rng, recording, trials = np.random.default_rng(0), read_pair(noise, settings), []
    positions = simulation.pair(settings.spacing or 0.0215)
    for n, voice in enumerate(sentences(speech)):
        scene = simulation.scene(rng, voice, azimuth=rng.uniform(-60, 60), positions=positions)
        own_noise = simulation.looped(rng, recording, len(voice))
        trials.append(mix(scene.speech, scene.target, own_noise, 5 * (n % 2)))
    report(trials, settings)


@app.command()
@with_settings()
def take(settings: Settings, noisy: Path, quiet: Path) -> None:
    """A noisy recording, scored against a quiet one of the same speech."""
    report([(read_pair(quiet, settings)[:, 0], read_pair(noisy, settings))], settings)


@app.command()
@with_settings()
def bearing(settings: Settings, files: list[Path]) -> None:
    """The median bearing of each recording."""
    for file in files:
        audio, rate = read_audio(file)
        azimuths = robaudio.FrontEnd(rate, **settings.keywords()).process(audio).azimuth
        print(f"{file.name}: {np.nanmedian(azimuths):.1f}°")


if __name__ == "__main__":
    app()
