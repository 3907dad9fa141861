"""Output at 48 kHz: the chain's own bins, and above them one microphone, turned down like them.

A frame three times as long at three times the rate has the same bins and the same delay, so the
two bands are joined in the spectrum.
"""

import math

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, follow, power, scaled, single
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.chunks import FULL_BAND_SOUNDS
from robaudio.core.constants import BINS, FRAME, FULL_RATE, HOP, MOST_TALKERS, RATE
from robaudio.dsp.resampling import Resampler, configure_resampler, resample, response
from robaudio.dsp.stft import analyse, synthesise, windows
from robaudio.pipeline.gain import amplify
from robaudio.pipeline.output import Output
from robaudio.pipeline.slot import Slot
from robaudio.pipeline.talkers import Talkers

_RATIO = FULL_RATE // RATE
_FRAME, _HOP, _BINS = _RATIO * FRAME, _RATIO * HOP, _RATIO * BINS
_GUIDE, _TOP = 144, 224  # bins: from 4.5 to 7 kHz the suppressor's gain is read; the top follows
_BAND = 8  # bins that share an estimate of the noise
_NOISE_TIME = 0.15  # s
_PAUSE = 0.2  # a probability of speech below which the top is all noise
_OVERSUBTRACTION, _LEAST_GAIN = 1.5, 0.2


class _Stft(Struct):
    """As `Stft`, for the longer frame."""

    hop: int
    analysis: Floats = array(_FRAME)
    synthesis: Floats = array(_FRAME)
    averaging: Floats = array(_FRAME)
    frame: Floats = array(_FRAME)


class FullBand(Struct):
    enabled: bool
    has_top: bool  # the input's rate is above the chain's
    filled: int
    resampler: Resampler
    waiting: Floats = array(1, 2 * _HOP)  # it looks less far ahead than the chain's resampler
    stft: _Stft
    recent: Floats = array(_FRAME)
    microphone: Complexes = array(_BINS + 1)
    crossover: Floats = array(_BINS + 1)  # what the chain's resampler took from each bin
    noise: Floats = array(_BINS // _BAND)
    gains: Floats = array(_BINS + 1)  # against that noise
    guide_power: float  # the microphone's
    joined: Complexes = array(_BINS + 1)
    overlaps: Floats = array(FULL_BAND_SOUNDS, _HOP)
    samples: Floats = array(FULL_BAND_SOUNDS * _HOP)  # the latest hop of each, end to end


def configure_full_band(band: FullBand, rate: int, hop: int) -> None:
    band.enabled, band.has_top, band.stft.hop = True, rate > RATE, _RATIO * hop
    # One sample early, so that every third value is that of the chain's own windows.
    band.stft.analysis[:-1], band.stft.synthesis[:-1] = (
        window[1:] for window in windows(_FRAME, _RATIO * hop)
    )
    band.gains[:] = 1
    if band.has_top:
        configure_resampler(band.resampler, rate, FULL_RATE, [0])
        band.crossover[:] = 1
        band.crossover[:BINS] -= response(rate, RATE, np.arange(BINS) * RATE / FRAME)


@kernel
def gather_full_band(band: FullBand, block: Floats, position: int, channel: int) -> None:
    """Take what the chain has just taken: `block` from `position` to its end."""
    if band.has_top:
        band.resampler.channels[0], waiting = channel, band.waiting[:]
        _, band.filled = resample(
            band.resampler, block, position, waiting, band.filled, waiting.shape[1]
        )


@inline
def _analyse(band: FullBand) -> None:
    hop, waiting = band.stft.hop, band.waiting[0]
    analyse(band.stft, waiting, band.recent[:], band.microphone[:])
    band.filled = max(band.filled - hop, 0)
    for n in range(band.filled):
        waiting[n] = waiting[hop + n]
    band.guide_power = TINY_POWER
    for k in range(_GUIDE, _TOP):
        band.guide_power += power(band.microphone[k]) / single(_RATIO * _RATIO)


@inline
def _weigh_against_noise(band: FullBand, probability: float) -> None:
    """Or each vowel, which has next to nothing up there, would let a burst of hiss through."""
    rate = single(band.stft.hop) / (_NOISE_TIME * single(FULL_RATE))
    for b in range(_TOP // _BAND, len(band.noise)):
        level = TINY_POWER
        for k in range(b * _BAND, (b + 1) * _BAND):
            level += power(band.microphone[k])
        if probability < _PAUSE or 2.0 * level < band.noise[b]:
            band.noise[b] = follow(band.noise[b], min(level, 8.0 * band.noise[b] + 1e-6), rate)
        gain = max(1.0 - _OVERSUBTRACTION * band.noise[b] / level, _LEAST_GAIN)
        for k in range(b * _BAND, (b + 1) * _BAND):
            band.gains[k] = gain


@kernel
def _share_kept(band: FullBand, spectrum: Complexes) -> float:
    """Measured against the raw microphone, so that the top follows the echo's removal too."""
    kept = 0.0
    for k in range(_GUIDE, _TOP):
        kept += power(spectrum[k])
    return min(math.sqrt(kept / band.guide_power), 1.0)


@kernel
def _sound(
    band: FullBand, output: Output, number: int, spectrum: Complexes, share: float, rest: bool
) -> None:
    """One of the sounds: `spectrum`, under a `share` of the top or under the `rest` of it."""
    zero(band.joined)
    for k in range(BINS):
        band.joined[k] = scaled(spectrum[k], single(_RATIO))
    for k in range(_TOP, _BINS):
        gain = share * band.gains[k]
        gain = band.crossover[k] * (1.0 - gain if rest else gain)
        band.joined[k] += scaled(band.microphone[k], gain)
    samples = band.samples[number * band.stft.hop : (number + 1) * band.stft.hop]
    synthesise(band.stft, band.joined[:], band.overlaps[number], samples)
    amplify(output.gain, samples)


@large_kernel
def sound_full_band(band: FullBand, output: Output, everyone: Slot, talkers: Talkers) -> None:
    """Fill `samples` with each sound that the hop has just been given at 16 kHz."""
    share = 1.0
    if band.has_top:
        _analyse(band)
        if not output.passes_through:
            _weigh_against_noise(band, everyone.probability)
            share = _share_kept(band, output.speech[:])
    for number in range(FULL_BAND_SOUNDS):
        t = number - (FULL_BAND_SOUNDS - MOST_TALKERS)
        if number < 2:
            spectrum = output.noise[:] if number else output.speech[:]
            _sound(band, output, number, spectrum, share, number == 1)
        elif talkers.selective if t < 0 else talkers.roles[t].separated:
            spectrum = everyone.output[:] if t < 0 else talkers.slots[t].output[:]
            _sound(band, output, number, spectrum, _share_kept(band, spectrum), number == 1)
        else:
            zero(band.overlaps[number])


@inline
def copy_full_band(band: FullBand, target: Floats, hops_before: int) -> None:
    """Put the latest hop's sounds into a flat array of them."""
    size = FULL_BAND_SOUNDS * band.stft.hop
    place = target[hops_before * size :]
    for n in range(size):
        place[n] = band.samples[n]
