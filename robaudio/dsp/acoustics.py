"""How sound reaches two microphones."""

import numpy as np
from numpy.typing import ArrayLike

from robaudio.compiled.structs import Doubles

SOUND_SPEED = 343.0  # m/s


def diffuse_coherence(frequencies: ArrayLike, gaps: ArrayLike) -> Doubles:
    """Of sound from all directions alike, at microphones `gaps` metres apart; both broadcast."""
    return np.sinc(2 * np.multiply(frequencies, gaps) / SOUND_SPEED)


def coherence_matrices(frequencies: Doubles, positions: ArrayLike) -> Doubles:
    """`diffuse_coherence` between all microphones: (frequencies, microphones, microphones)."""
    places = np.asarray(positions, float)
    gaps = np.linalg.norm(places[:, None] - places, axis=2)
    return diffuse_coherence(frequencies[:, None, None], gaps)
