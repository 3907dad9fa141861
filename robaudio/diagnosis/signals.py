"""Checks of each microphone's signal, and of whether the two make a raw, matched pair."""

from collections.abc import Iterator

import numpy as np
from scipy import fft, signal

from robaudio.core.geometry import Microphones
from robaudio.diagnosis.findings import Finding
from robaudio.diagnosis.spacing import judge_spacing
from robaudio.dsp.acoustics import SOUND_SPEED

_BIN_WIDTH, _BAND_BINS = 31.25, 4  # Hz; bins
_DEAD_BELOW = 25.0  # dB under the loudest microphone
_MOST_MISMATCH = 3.0  # dB
_LIVELY = 4.0  # dB between a channel's loud and quiet frames; hiss has about 2
_LONGEST_DELAY = 0.0015  # s; half a metre of air
_GET_RAW = "Choose the raw --channels or --array, or flash the device's raw firmware."


def examine_signals(audio: np.ndarray, rate: int, microphones: Microphones) -> list[Finding]:
    """`audio` is (samples, channels). The pair is judged only if each microphone works."""
    channels = microphones.channels
    findings = []
    if not np.isfinite(samples := audio[:, channels]).all():
        damage = "some samples are NaN or infinite. Check the program that made them."
        findings.append(Finding("samples", "problem", damage))
    samples = np.nan_to_num(samples, posinf=0, neginf=0).astype(np.float64)
    findings += _examine_clipping(samples, channels)
    if (sounding := samples.any(axis=1)).sum() > rate / 2:
        samples = samples[sounding]  # mutes and dropouts say nothing about the microphones
    samples -= samples.mean(axis=0)
    levels = _decibels(samples.var(axis=0))
    if dead := list(_examine_levels(levels, channels)):
        return findings + dead
    listed = ", ".join(f"channel {c} at {db:.0f}" for c, db in zip(channels, levels, strict=True))
    findings.append(Finding("levels", "ok", f"{listed} dBFS"))
    if len(channels) == 1:
        single = "one channel only: no bearing, and less suppression. Record two microphones of "
        return [*findings, Finding("channels", "problem", f"{single}one device. {_GET_RAW}")]
    return findings + list(_examine_pair(samples[:, :2], rate, microphones))


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-30)


def _examine_levels(levels: np.ndarray, channels: tuple[int, ...]) -> Iterator[Finding]:
    if levels.max() < -150:
        remedy = "Unmute the device, raise its capture volume, or choose other --channels."
        yield Finding("dead", "problem", f"there is only digital silence. {remedy}")
        return
    for channel, level in zip(channels, levels, strict=True):
        if level < levels.max() - _DEAD_BELOW:
            remedy = "Check its wiring, its mixer volume and its sound hole."
            yield Finding("dead", "problem", f"channel {channel} is dead. {remedy}")


def _examine_clipping(samples: np.ndarray, channels: tuple[int, ...]) -> Iterator[Finding]:
    """Clipping leaves flat tops, whether at full scale or below it."""
    for channel, sizes in zip(channels, np.abs(samples).T, strict=True):
        at_peak = sizes > 0.9995 * sizes.max()
        flat_tops = np.sum(at_peak[1:] & at_peak[:-1])
        if sizes.max() > 0.01 and flat_tops >= 10 and not at_peak.all():
            share = f"{at_peak.mean():.2%} of its samples"
            remedy = "Lower the capture volume, or move the loudspeaker away."
            yield Finding("clipping", "problem", f"channel {channel} clips in {share}. {remedy}")


def _examine_pair(pair: np.ndarray, rate: int, microphones: Microphones) -> Iterator[Finding]:
    both = "channels {} and {}".format(*microphones.channels)
    length = round(rate / _BIN_WIDTH)
    spectra = signal.stft(pair.T, nperseg=length, boundary=None, padded=False)[2]
    n_bands = int(min(7000, 0.44 * rate) / _BIN_WIDTH) // _BAND_BINS
    spectra = spectra[:, : n_bands * _BAND_BINS].T.reshape(-1, n_bands, _BAND_BINS, 2)[:, 1:]
    frequencies = (np.arange(1, n_bands) * _BAND_BINS + (_BAND_BINS - 1) / 2) * rate / length
    powers = np.moveaxis((np.abs(spectra) ** 2).sum(axis=2), 2, 0) + 1e-30  # (2, frames, bands)
    cross = (spectra[..., 0].conj() * spectra[..., 1]).sum(axis=2)

    # Where the wavelength is long against the spacing, a raw pair hears the same, whatever sounds.
    low = frequencies < np.clip(SOUND_SPEED / (8 * microphones.spacing), 200, 700)
    low_powers = powers[:, :, low].sum(axis=2)
    loud = low_powers.sum(axis=0) >= np.percentile(low_powers.sum(axis=0), 75)
    likeness = np.median((cross[:, low].sum(axis=1).real / np.sqrt(low_powers.prod(axis=0)))[loud])
    ratios = _decibels(low_powers[1] / low_powers[0])
    swings = np.diff(np.percentile(_decibels(powers.sum(axis=2)), [10, 95], axis=1), axis=0)[0]

    if abs(np.corrcoef(np.diff(pair, axis=0).T)[0, 1]) > 0.9999:
        yield Finding("identical", "problem", f"{both} carry an identical signal. {_GET_RAW}")
    elif (delay := _delay(pair, rate)) > _LONGEST_DELAY:
        cause = "one is already processed, or they come from two devices"
        lag = f"{both} are {1000 * delay:.0f} ms apart: {cause}. {_GET_RAW}"
        yield Finding("processed", "problem", lag)
    elif abs(likeness) < 0.5:
        yield _explain_unlike(swings > _LIVELY, microphones.channels, both)
    elif _is_processed(powers, cross, ratios):
        yield Finding("processed", "problem", f"{both} sound already processed. {_GET_RAW}")
    else:
        yield Finding("pair", "ok", f"{both} are two raw microphones")
        if likeness < 0:
            remedy = "Swap the two signal wires of one microphone."
            yield Finding("polarity", "problem", f"{both} have inverted polarity. {remedy}")
        if abs(mismatch := np.median(ratios[loud])) > _MOST_MISMATCH:
            quieter = microphones.channels[int(mismatch < 0)]
            remedy = "robaudio evens that out, but check the mixer and for a blocked sound hole."
            gap = f"gain mismatch: channel {quieter} is {abs(mismatch):.1f} dB quieter. {remedy}"
            yield Finding("gain", "problem", gap)
        yield judge_spacing(powers, np.sign(likeness) * cross, frequencies, microphones.spacing)


def _delay(pair: np.ndarray, rate: int) -> float:
    """Seconds between the channels if their whitened correlation has a clear peak, else 0."""
    first, second = fft.rfft(pair.T, fft.next_fast_len(len(pair), real=True))
    cross = first.conj() * second
    correlation = np.abs(fft.irfft(cross / (np.abs(cross) + 1e-30)))
    peak = int(correlation.argmax())
    is_clear = correlation[peak] > 15 * np.sqrt(np.mean(correlation**2))
    return min(peak, len(correlation) - peak) / rate if is_clear else 0.0


def _is_processed(powers: np.ndarray, cross: np.ndarray, ratios: np.ndarray) -> bool:
    """Two versions of one signal have one phase everywhere, or a gain that comes and goes."""
    in_phase = np.median(np.abs(cross.imag) / np.sqrt(powers.prod(axis=0))) < 0.01
    level = powers.sum(axis=(0, 2))
    quiet, loud = (ratios[part] for part in np.array_split(np.argsort(level), 4)[::3])
    return bool(in_phase or abs(np.median(quiet) - np.median(loud)) > 9)


def _explain_unlike(lively: np.ndarray, channels: tuple[int, ...], both: str) -> Finding:
    if lively.all():
        remedy = f"They must be on one device, close together. {_GET_RAW}"
        return Finding("unrelated", "problem", f"{both} do not hear the same sound. {remedy}")
    if lively.any():
        hiss = f"channel {channels[int(lively[0])]} is dead: it carries only noise"
        return Finding("dead", "problem", f"{hiss}. Check its wiring.")
    remedy = "Talk while it listens; if you did, raise the capture volume and check the wiring."
    return Finding("quiet", "problem", f"there is only the microphones' own hiss. {remedy}")
