"""How much of the talker the front end's noise estimate leaves out, for each solver."""

import numpy as np
from material import Material, arguments
from measuring import print_table

from robaudio import FrontEnd
from robaudio.core.constants import BINS, FRAME, FREQUENCIES, HOP
from robaudio.dsp.stft import windows
from robaudio.simulation import Scene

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
        current, gains = front._chain.ica.current, front._chain.health.gains
        filters.append(current.row * current.projection * gains[:2, None])
    changes = []
    for part in spectra(scene.noise), spectra(scene.speech):
        filtered = np.sum(np.stack(filters, axis=1) * part, axis=0)
        changes.append(np.sum(abs(filtered) ** 2, axis=0) / np.sum(abs(part[0]) ** 2, axis=0))
    judged = (FREQUENCIES >= 300) & (FREQUENCIES <= 4000)
    return float(np.mean(10 * np.log10(changes[0] / changes[1])[judged]))


def main() -> None:
    material = Material(arguments(__doc__).parse_args())
    hall = list(material.cases("hall"))
    groups = {
        "hall, 0.5 m": hall[::2],
        "hall, 1.5 m": hall[1::2],
        "babble": list(material.cases("babble")),
    }
    rows = []
    for solver in SOLVERS:
        settings = {"solver": solver, "spacing": material.spacing}
        rates = [
            [noise_reduction_rate(c.scene, **settings) for c in cases] for cases in groups.values()
        ]
        rows.append([f"`{solver}`", *(f"{np.mean(each):.1f}" for each in rates)])
    print_table(["solver", *groups], rows)


if __name__ == "__main__":
    main()
