"""Small loudspeakers and their amplifiers, as they are: from the reference to what is played.

Every fault takes and returns sound whose peak is about 1. `random_loudspeaker` is for training.
The kinds in `UNTRAINED` work by other mechanisms, and are kept for tests and benchmarks.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, signal

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE

Rng = np.random.Generator
Fault = Callable[[Rng, np.ndarray], np.ndarray]


def _filtered(sound: np.ndarray, kind: str, corner: float, order: int = 2) -> np.ndarray:
    return signal.lfilter(*signal.butter(order, corner, kind, fs=RATE), sound)


def _unit(sound: np.ndarray) -> np.ndarray:
    return sound / (np.abs(sound).max() + 1e-12)


def _excursion(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """Where the cone is: it follows the sound below its resonance only."""
    return _unit(_filtered(sound, "lowpass", rng.uniform(200, 900)))


def _level(sound: np.ndarray, seconds: float) -> np.ndarray:
    decay = np.exp(-1 / (seconds * RATE))
    return _unit(np.sqrt(signal.lfilter([1 - decay], [1, -decay], sound * sound + 1e-12)))


def clipping(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """An amplifier at its rails, hard or soft, and often nearer to one of them."""
    high = rng.uniform(0.2, 0.9)
    low = high * (1.0 if rng.random() < 0.4 else 2 ** rng.uniform(-1, 1))
    if rng.random() < 0.5:
        return sound.clip(-low, high)
    rail = np.where(sound > 0, high, low)
    return rail * np.tanh(sound / rail)


def weak_motor(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """The coil leaves the magnet's gap, so that the bass modulates everything."""
    cone = _excursion(rng, sound)
    return sound * (1 + rng.uniform(-0.3, 0.3) * cone - rng.uniform(0, 0.4) * cone * cone)


def stiff_suspension(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """Harmonics of the bass alone."""
    cone = _excursion(rng, sound)
    return sound + cone * cone * (rng.uniform(-0.25, 0.25) - rng.uniform(0, 0.3) * cone)


def compression(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """A compressor that protects the loudspeaker."""
    over = _level(sound, 10 ** rng.uniform(-2.3, -0.7)) / rng.uniform(0.3, 0.8)
    return sound * np.maximum(over, 1) ** -rng.uniform(0.2, 0.8)


def rattle(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """Something loose buzzes on the cone's widest swings."""
    struck = np.maximum(_excursion(rng, sound) - rng.uniform(0.15, 0.5), 0)
    ringing = signal.iirpeak(rng.uniform(1200, 5000), rng.uniform(0.7, 4), fs=RATE)
    buzz = signal.lfilter(*ringing, struck * rng.standard_normal(len(sound), np.float32))
    return sound + buzz * (sound.std() / (buzz.std() + 1e-12) * 10 ** rng.uniform(-2.3, -1.2))


_CHANCES: dict[Fault, float] = {  # in the order in which the sound meets them
    compression: 0.3,
    clipping: 0.55,
    weak_motor: 0.4,
    stiff_suspension: 0.35,
    rattle: 0.2,
}


def through(rng: Rng, reference: Floats, *faults: Fault) -> Floats:
    """What a loudspeaker with these faults plays, at about the reference's level."""
    sound = _unit(reference)
    for fault in faults:
        sound = _unit(fault(rng, sound))
    return (sound * (reference.std() / (sound.std() + 1e-12))).astype(np.float32)


def bass_cut(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """No fault in itself, but what follows it no longer bends the reference's own peaks."""
    return _filtered(sound, "highpass", rng.uniform(60, 400))


def random_loudspeaker(rng: Rng, reference: Floats) -> Floats:
    """What some loudspeaker plays of a mono reference at 16 kHz. One in ten is clean."""
    faults = [fault for fault, chance in _CHANCES.items() if rng.random() < chance]
    before = [bass_cut] if rng.random() < 0.2 else []
    after = [bass_cut] if rng.random() < 0.6 else []
    return through(rng, reference, *before, *faults, *after)


def lopsided_clipping(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """One fixed and severe case of `clipping`."""
    return sound.clip(-0.6, 0.25)


def lopsided_sigmoid(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """The loudspeaker of many papers on nonlinear echo: clipping, then two unequal halves."""
    clipped = sound.clip(-0.8, 0.8)
    bent = 1.5 * clipped - 0.3 * clipped * clipped
    return np.tanh(np.where(bent > 0, 2.0, 0.25) * bent)


def crossover(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """A class B amplifier, which is worst when it is quiet."""
    gap = rng.uniform(0.005, 0.02)
    return sound - gap * np.tanh(sound / gap)


def doppler(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """The bass moves the source of the treble."""
    times = np.arange(len(sound))
    return np.interp(times + rng.uniform(0.15, 0.4) * _excursion(rng, sound), times, sound)


def bass_limiter(rng: Rng, sound: np.ndarray) -> np.ndarray:
    """A smart amplifier, which looks ahead and turns down the bass alone."""
    bass = _filtered(sound, "lowpass", rng.uniform(300, 700), order=1)
    peaks = ndimage.uniform_filter1d(ndimage.maximum_filter1d(np.abs(_unit(bass)), 480), 240)
    return sound - bass * (1 - 1 / np.maximum(peaks / rng.uniform(0.3, 0.6), 1))


UNTRAINED: tuple[Fault, ...] = lopsided_sigmoid, crossover, doppler, bass_limiter
