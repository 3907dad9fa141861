"""How much of the talker the front end's noise estimate leaves out, for each solver."""

import functools

import numpy as np
from material import Material, arguments, read
from measuring import print_table

from robaudio import FrontEnd, simulation
from robaudio.core.constants import BINS, FRAME, FREQUENCIES, HOP, RATE
from robaudio.dsp.stft import windows
from robaudio.simulation import Room, Scene

SOLVERS = "kurtosis", "laplacian", "kurtosis-doa", "laplacian-doa"


def spectra(audio: np.ndarray) -> np.ndarray:
    """(channels, frames, bins), framed as the front end does."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio.T, ((0, 0), (HOP, 0))), FRAME, 1)
    return np.fft.rfft(frames[:, ::HOP] * windows()[0])[..., :BINS]


def noise_reduction_rate(scene: Scene, **settings: object) -> float:
    """Speech and noise pass separately through each hop's noise filter. The result is the gain
    in noise-to-speech ratio, in dB, averaged over the bins from 300 to 4000 Hz."""
    front, filters, mixture = FrontEnd(**settings), [], scene.mixture
    for start in range(0, len(mixture) - HOP + 1, HOP):
        front.process(mixture[start : start + HOP])
        current = front._chain.common.ica.current
        filters.append(current.row * current.projection)
    changes = []
    for part in spectra(scene.noise), spectra(scene.speech):
        filtered = np.sum(np.stack(filters, axis=1) * part, axis=0)
        changes.append(np.sum(abs(filtered) ** 2, axis=0) / np.sum(abs(part[0]) ** 2, axis=0))
    judged = (FREQUENCIES >= 300) & (FREQUENCIES <= 4000)
    return float(np.mean(10 * np.log10(changes[0] / changes[1])[judged]))


def scenes(material: Material, room: Room, distance: float, crowd: bool) -> list[Scene]:
    """In robaudio's own simulator, which keeps the speech and the noise apart; 0, 5 and 10 dB."""
    found = []
    for n in range(material.count):
        voice = np.pad(read(material.talker()), (RATE, RATE // 2))
        noise = material.babble(len(voice)) if crowd else material.noise()
        azimuth = material.rng.uniform(-60, 60) if crowd else 0
        place = azimuth, distance, room
        found.append(simulation.scene(material.rng, voice, noise, 5 * (n % 3), *place))
    return found


def main() -> None:
    material, hall = Material(arguments(__doc__).parse_args()), Room((16, 12, 6), 1.0, specular=0.3)
    groups = {
        "hall, 0.5 m": scenes(material, hall, 0.5, False),
        "hall, 1.5 m": scenes(material, hall, 1.5, False),
        "babble": scenes(material, Room(rt60=0.45, specular=0.2), 1.0, True),
    }
    rows = []
    for solver in SOLVERS:
        rate = functools.partial(noise_reduction_rate, solver=solver, spacing=0.0215)
        means = (np.mean(list(map(rate, group))) for group in groups.values())
        rows.append([f"`{solver}`", *(f"{mean:.1f}" for mean in means)])
    print_table(["solver", *groups], rows)


if __name__ == "__main__":
    main()
