"""What the pair hears toward the talker (the beam) and with the talker cancelled (the null)."""

import math

from robaudio.compiled.arithmetic import TINY_POWER, follow, power, scaled
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.dsp.directions import bin_rotation
from robaudio.pipeline.calibration.layout import Layout

SELF_NOISE = 0.003  # assumed beside diffuse noise of power 1; it bounds a null's amplification


class PairBeam(Struct):
    azimuth: float
    revision: int  # of the layout for which it was aimed
    steering: Complexes = array(MOST_MICROPHONES, BINS)  # the talker at each, over the first
    null_gain: Floats = array(BINS)  # gives diffuse noise the level it has at a microphone
    noise_covariance: Floats = array(4, BINS)  # |x0|², |x1|², Re and Im of x1·conj(x0)
    null_weight: Complexes = array(BINS)  # predicts the beam's noise from the null
    toward: Complexes = array(BINS)
    null: Complexes = array(BINS)
    predicted: Complexes = array(BINS)  # `toward` less this is the pair's minimum-variance beam


@kernel
def aim(pair: PairBeam, layout: Layout, azimuth: float) -> None:
    if abs(azimuth - pair.azimuth) < 0.5 and pair.revision == layout.revision:
        return
    pair.azimuth, pair.revision = azimuth, layout.revision
    for m in range(max(layout.count, 2)):
        wave = complex(1.0, 0.0)
        rotation = bin_rotation(layout.places[m], azimuth, 1.0) if m < layout.placed else wave
        for k in range(BINS):
            pair.steering[m, k] = wave
            wave *= rotation
    for k in range(BINS):
        diffuse = 0.5 * (1.0 - layout.coherence[k] * pair.steering[1, k].real)
        pair.null_gain[k] = 1.0 / math.sqrt(diffuse + SELF_NOISE)


@kernel
def form_pair(pair: PairBeam, spectra: Complexes) -> None:
    """Delay and sum, in phase with the first microphone; and delay and subtract."""
    for k in range(BINS):
        aligned = spectra[1, k] * pair.steering[1, k].conjugate()
        pair.toward[k] = scaled(spectra[0, k] + aligned, 0.5)
        pair.null[k] = scaled(spectra[0, k] - aligned, 0.5 * pair.null_gain[k])
        pair.predicted[k] = pair.null_weight[k] * pair.null[k]


@kernel
def learn_pair(pair: PairBeam, spectra: Complexes, speech_share: Floats) -> None:
    """Average the covariance of the bins without speech, and refit `null_weight`; every 16 ms."""
    noise = pair.noise_covariance
    for k in range(BINS):
        absence = 1.0 - speech_share[k]
        rate = 0.03 * (absence * absence) * (absence * absence)
        cross = spectra[1, k] * spectra[0, k].conjugate()
        noise[0, k] = follow(noise[0, k], power(spectra[0, k]), rate)
        noise[1, k] = follow(noise[1, k], power(spectra[1, k]), rate)
        noise[2, k] = follow(noise[2, k], cross.real, rate)
        noise[3, k] = follow(noise[3, k], cross.imag, rate)
    for k in range(BINS):
        aligned = complex(noise[2, k], noise[3, k]) * pair.steering[1, k].conjugate()
        null_power = 1.001 * (noise[0, k] + noise[1, k]) - 2.0 * aligned.real + TINY_POWER
        shared = complex(noise[0, k] - noise[1, k], 2.0 * aligned.imag)
        pair.null_weight[k] = scaled(shared, 1.0 / (null_power * pair.null_gain[k]))
