"""Checks of each microphone's signal, and of whether together they make a raw, matched array."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

from robaudio.core.geometry import Microphones
from robaudio.core.microphone_report import listed
from robaudio.diagnosis.channel_order import judge_order
from robaudio.diagnosis.findings import Finding
from robaudio.diagnosis.spacing import Baseline, judge_skew, judge_spacing
from robaudio.diagnosis.spectra import spectra_of
from robaudio.dsp.acoustics import SOUND_SPEED

_BIN_WIDTH, _BAND_BINS = 31.25, 4  # Hz; bins
_DEAD_BELOW = 25.0  # dB under the loudest microphone
_MOST_MISMATCH = 3.0  # dB
_LIVELY = 4.0  # dB between a channel's loud and quiet frames; hiss has about 2
_LONGEST_DELAY = 0.0015  # s; half a metre of air
_GET_RAW = "Choose the raw --channels or --array, or flash the device's raw firmware."
_NEIGHBOURS = 3  # with which each microphone is compared
_UNKNOWN_GAP = 0.15  # m


class _Comparison(NamedTuple):
    fault: Finding | None  # if they are not two raw microphones
    likeness: float  # at low frequencies, from -1 to 1
    gain: float  # dB, of the second over the first


_Pairs = dict[tuple[int, int], _Comparison]


def examine_signals(
    audio: np.ndarray, rate: int, microphones: Microphones, talker: float | None = None
) -> list[Finding]:
    """`audio` is (samples, channels), and `talker` their azimuth if it is known."""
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
    if levels.max() < -150:
        remedy = "Unmute the device, raise its capture volume, or choose other --channels."
        return [*findings, Finding("dead", "problem", f"there is only digital silence. {remedy}")]
    live = [m for m, level in enumerate(levels) if level >= levels.max() - _DEAD_BELOW]
    remedy = "Check its wiring, its mixer volume and its sound hole."
    dead = [channel for m, channel in enumerate(channels) if m not in live]
    findings += (Finding("dead", "problem", f"channel {c} is dead. {remedy}") for c in dead)
    told = ", ".join(f"channel {channels[m]} at {levels[m]:.0f}" for m in live)
    findings.append(Finding("levels", "ok", f"{told} dBFS"))
    if len(channels) == 1:
        single = "one channel only: no bearing, and less suppression. Record two microphones of "
        return [*findings, Finding("channels", "problem", f"{single}one device. {_GET_RAW}")]

    pairs = _compare_neighbours(samples, rate, microphones, live)
    findings += _blame(pairs, channels)
    raw = sorted({m for pair in pairs for m in pair})
    if not raw:
        return findings
    findings.append(
        Finding("pair", "ok", f"{listed([channels[m] for m in raw])} are raw microphones")
    )
    signs = _polarities(pairs, len(channels))
    findings += _examine_matching(pairs, signs, raw, channels)
    return findings + list(
        _examine_places(spectra_of(samples * signs, rate), microphones, raw, talker)
    )


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-30)


def _examine_clipping(samples: np.ndarray, channels: tuple[int, ...]) -> Iterator[Finding]:
    """Clipping leaves flat tops, whether at full scale or below it."""
    for channel, sizes in zip(channels, np.abs(samples).T, strict=True):
        at_peak = sizes > 0.9995 * sizes.max()
        flat_tops = np.sum(at_peak[1:] & at_peak[:-1])
        if sizes.max() > 0.01 and flat_tops >= 10 and not at_peak.all():
            share = f"{at_peak.mean():.2%} of its samples"
            remedy = "Lower the capture volume, or move the loudspeaker away."
            yield Finding("clipping", "problem", f"channel {channel} clips in {share}. {remedy}")


def _compare_neighbours(
    samples: np.ndarray, rate: int, microphones: Microphones, live: list[int]
) -> _Pairs:
    def gap(a: int, b: int) -> float:
        return (
            math.dist(microphones.positions[a], microphones.positions[b])
            if microphones.placed and not microphones.is_assumed
            else _UNKNOWN_GAP
        )

    near = {
        (min(a, b), max(a, b))
        for a in live
        for b in sorted(set(live) - {a}, key=lambda b: (gap(a, b), abs(a - b)))[:_NEIGHBOURS]
    }
    named = microphones.channels
    return {
        (a, b): _compare(samples[:, [a, b]], rate, (named[a], named[b]), gap(a, b))
        for a, b in sorted(near)
    }


def _blame(pairs: _Pairs, channels: tuple[int, ...]) -> Iterator[Finding]:
    """One finding for each microphone that spoils its pairs, which are taken out of `pairs`."""
    sound = collections.Counter(m for pair, found in pairs.items() if not found.fault for m in pair)
    for (a, b), found in list(pairs.items()):
        if found.fault and found.fault.topic == "unrelated" and sound[a] and sound[b]:
            del pairs[a, b]  # far apart, or a head is between them
    while faults := {pair: found.fault for pair, found in pairs.items() if found.fault}:
        counts = collections.Counter(m for pair in faults for m in pair)
        culprit = max(counts, key=lambda m: (counts[m] - sound[m], m))
        fault = next(fault for pair, fault in faults.items() if culprit in pair)
        if not sound and counts[culprit] < len(pairs):
            pairs.clear()  # they all have it
        elif counts[culprit] > 1 and fault.topic != "dead":
            odd = f"channel {channels[culprit]} is the odd one out: {fault.message}"
            fault = dataclasses.replace(fault, message=odd)
        for pair in [pair for pair in pairs if culprit in pair]:
            del pairs[pair]
        yield fault


def _polarities(pairs: _Pairs, count: int) -> np.ndarray:
    """1 or -1 for each microphone. The majority is right, or else the first."""
    likeness = np.zeros((count, count))
    for (a, b), found in pairs.items():
        likeness[a, b] = likeness[b, a] = found.likeness
    signs = np.sign(np.linalg.eigh(likeness)[1][:, -1].round(9))
    signs *= np.sign(signs.sum() + 0.5 * signs[signs != 0][0])
    return np.where(signs < 0, -1.0, 1.0)


def _examine_matching(
    pairs: _Pairs, signs: np.ndarray, raw: list[int], channels: tuple[int, ...]
) -> Iterator[Finding]:
    if inverted := [channels[m] for m in raw if signs[m] < 0]:
        which = listed(inverted) if len(raw) > 2 else f"one of {listed([channels[m] for m in raw])}"
        remedy = "robaudio corrects that, but swap the microphone's two signal wires."
        yield Finding("polarity", "problem", f"inverted polarity on {which}. {remedy}")
    differences = np.zeros((len(pairs), len(channels)))
    for row, pair in zip(differences, pairs, strict=True):
        row[list(pair)] = -1, 1
    gains = np.linalg.lstsq(differences, [found.gain for found in pairs.values()], rcond=None)[0]
    gains -= statistics.median_high(gains[raw])
    for m in raw:
        if abs(gains[m]) > _MOST_MISMATCH:
            way = "louder" if gains[m] > 0 else "quieter"
            gap = f"channel {channels[m]} is {abs(gains[m]):.1f} dB {way}"
            remedy = "robaudio evens that out, but check the mixer and for a blocked sound hole."
            yield Finding("gain", "problem", f"gain mismatch: {gap}. {remedy}")


def _examine_places(
    spectra: np.ndarray, microphones: Microphones, raw: list[int], talker: float | None
) -> Iterator[Finding]:
    """`raw` are the microphones that are fit for it."""
    channels, positions = microphones.channels, microphones.positions
    placed = [m for m in raw if m < len(positions)]
    if len(placed) > 2:
        working = dataclasses.replace(
            microphones,
            channels=tuple(channels[m] for m in placed),
            positions=tuple(positions[m] for m in placed),
        )
        yield (order := judge_order(spectra[placed], working, talker))
        if order.verdict == "problem":
            return
    for m in placed[1:]:
        first = placed[0]
        baseline = Baseline(spectra[first], spectra[m], math.dist(positions[first], positions[m]))
        if baseline.skew:
            yield judge_skew(baseline, (channels[first], channels[m]))
        if (first, m) == (0, 1):
            yield judge_spacing(baseline, microphones)


def _compare(pair: np.ndarray, rate: int, channels: tuple[int, int], spacing: float) -> _Comparison:
    both = "channels {} and {}".format(*channels)
    length = round(rate / _BIN_WIDTH)
    spectra = signal.stft(pair.T, nperseg=length, boundary=None, padded=False)[2]
    n_bands = int(min(7000, 0.44 * rate) / _BIN_WIDTH) // _BAND_BINS
    spectra = spectra[:, : n_bands * _BAND_BINS].T.reshape(-1, n_bands, _BAND_BINS, 2)[:, 1:]
    frequencies = (np.arange(1, n_bands) * _BAND_BINS + (_BAND_BINS - 1) / 2) * rate / length
    powers = np.moveaxis((np.abs(spectra) ** 2).sum(axis=2), 2, 0) + 1e-30  # (2, frames, bands)
    cross = (spectra[..., 0].conj() * spectra[..., 1]).sum(axis=2)

    # Where the wavelength is long against the spacing, a raw pair hears the same, whatever sounds.
    low = frequencies < np.clip(SOUND_SPEED / (8 * spacing + 1e-9), 200, 700)
    low_powers = powers[:, :, low].sum(axis=2)
    loud = low_powers.sum(axis=0) >= np.percentile(low_powers.sum(axis=0), 75)
    likeness = np.median((cross[:, low].sum(axis=1).real / np.sqrt(low_powers.prod(axis=0)))[loud])
    ratios = _decibels(low_powers[1] / low_powers[0])
    swings = np.diff(np.percentile(_decibels(powers.sum(axis=2)), [10, 95], axis=1), axis=0)[0]

    fault = None
    if abs(np.corrcoef(np.diff(pair, axis=0).T)[0, 1]) > 0.9999:
        fault = Finding("identical", "problem", f"{both} carry an identical signal. {_GET_RAW}")
    elif (delay := _delay(pair, rate)) > _LONGEST_DELAY + spacing / SOUND_SPEED:
        cause = "one is already processed, or they come from two devices"
        lag = f"{both} are {1000 * delay:.0f} ms apart: {cause}. {_GET_RAW}"
        fault = Finding("processed", "problem", lag)
    elif abs(likeness) < 0.5:
        fault = _explain_unlike(swings > _LIVELY, channels, both)
    elif _is_processed(powers, cross, ratios):
        fault = Finding("processed", "problem", f"{both} sound already processed. {_GET_RAW}")
    return _Comparison(fault, float(likeness), float(np.median(ratios[loud])))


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
