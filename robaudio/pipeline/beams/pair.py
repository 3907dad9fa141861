"""What the pair hears toward the talker (the beam) and with the talker cancelled (the null)."""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, follow, power, scaled
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, FRAME, FREQUENCIES, RATE
from robaudio.dsp.acoustics import SOUND_SPEED, diffuse_coherence

SELF_NOISE = 0.003  # assumed beside diffuse noise of power 1; it bounds a null's amplification


class Beam(Struct):
    phase_step: float  # radians from one bin to the next, for a source along the pair
    azimuth: float
    coherence: Floats = array(BINS)  # of diffuse noise
    steering: Complexes = array(BINS)  # the talker at the second microphone, over the first
    null_gain: Floats = array(BINS)  # gives diffuse noise the level it has at a microphone
    noise_covariance: Floats = array(4, BINS)  # |x0|², |x1|², Re and Im of x1·conj(x0)
    null_weight: Complexes = array(BINS)  # predicts the beam's noise from the null
    toward: Complexes = array(BINS)
    null: Complexes = array(BINS)


def configure_beam(beam: Beam, spacing: float) -> None:
    beam.phase_step = 2 * np.pi * RATE / FRAME * spacing / SOUND_SPEED
    beam.coherence[:] = diffuse_coherence(FREQUENCIES, spacing)
    beam.azimuth = math.nan


@kernel
def aim(beam: Beam, azimuth: float) -> None:
    if abs(azimuth - beam.azimuth) < 0.5:
        return
    beam.azimuth = azimuth
    step = beam.phase_step * math.sin(math.radians(azimuth))
    rotation, steering = complex(math.cos(step), math.sin(step)), complex(1.0, 0.0)
    for k in range(BINS):
        beam.steering[k] = steering
        steering *= rotation
    for k in range(BINS):
        diffuse = 0.5 * (1.0 - beam.coherence[k] * beam.steering[k].real)
        beam.null_gain[k] = 1.0 / math.sqrt(diffuse + SELF_NOISE)


@kernel
def form(beam: Beam, spectra: Complexes) -> None:
    """Delay and sum, in phase with the first microphone; and delay and subtract."""
    for k in range(BINS):
        aligned = spectra[1, k] * beam.steering[k].conjugate()
        beam.toward[k] = scaled(spectra[0, k] + aligned, 0.5)
        beam.null[k] = scaled(spectra[0, k] - aligned, 0.5 * beam.null_gain[k])


@kernel
def learn_noise(beam: Beam, spectra: Complexes, speech_share: Floats) -> None:
    """Average the covariance of the bins without speech, and refit the null_weight; every 16 ms.

    `toward - null_weight·null` is then the minimum-variance distortionless beam.
    """
    noise = beam.noise_covariance
    for k in range(BINS):
        absence = 1.0 - speech_share[k]
        rate = 0.03 * (absence * absence) * (absence * absence)
        cross = spectra[1, k] * spectra[0, k].conjugate()
        noise[0, k] = follow(noise[0, k], power(spectra[0, k]), rate)
        noise[1, k] = follow(noise[1, k], power(spectra[1, k]), rate)
        noise[2, k] = follow(noise[2, k], cross.real, rate)
        noise[3, k] = follow(noise[3, k], cross.imag, rate)
    for k in range(BINS):
        aligned = complex(noise[2, k], noise[3, k]) * beam.steering[k].conjugate()
        null_power = 1.001 * (noise[0, k] + noise[1, k]) - 2.0 * aligned.real + TINY_POWER
        shared = complex(noise[0, k] - noise[1, k], 2.0 * aligned.imag)
        beam.null_weight[k] = scaled(shared, 1.0 / (null_power * beam.null_gain[k]))
