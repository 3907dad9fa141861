"""Dry sounds that may pass for speech: servos, coughs, sneezes and crying."""

import numpy as np
from scipy import ndimage, signal

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.training.sources import (
    Rng,
    decibels,
    log_uniform,
    recolour,
    steady_noise,
    tone,
    unit,
    wander,
)


def _time(seconds: float) -> Floats:
    return (np.arange(round(seconds * RATE)) / RATE).astype(np.float32)


def _in_silence(rng: Rng, sounds: list[Floats], length: int) -> Floats:
    track, start = np.zeros(length, np.float32), round(rng.uniform(0.5, 3) * RATE)
    for sound in sounds:
        room = track[start : start + len(sound)]
        room += sound[: len(room)] * decibels(rng, -6, 0)
        start += len(sound) + round(rng.uniform(0.2, 2.5) * RATE)
    return track


def servo(rng: Rng, length: int) -> Floats:
    """Movements of one motor: a whine that runs up, wavers with its load, and stops."""
    pitch = log_uniform(rng, 110, 550) if rng.random() < 0.7 else log_uniform(rng, 400, 3000)
    vibrato, depth = (
        log_uniform(rng, 0.7, 14),
        rng.choice([0, 1, 1]) * log_uniform(rng, 0.005, 0.15),
    )
    ramp, run_up = log_uniform(rng, 0.005, 0.25), rng.choice([0, rng.uniform(0.1, 0.7)])
    moves = [_time(log_uniform(rng, 0.25, 4)) for _ in range(6)]
    envelopes = [np.minimum(np.minimum(time, time[::-1]) / ramp, 1) for time in moves]
    speeds = np.concatenate(
        [(1 - run_up * (1 - each)) * np.exp(rng.normal(0, 0.08)) for each in envelopes]
    )
    n = len(speeds)
    cycle = np.sin(2 * np.pi * vibrato / RATE * np.arange(n, dtype=np.float32))
    drift = rng.choice([0, 0.03, 0.1]) * wander(rng, n, rng.uniform(0.1, 1))
    pitches = pitch * speeds * (1 + depth * cycle + drift)
    shape = int(rng.choice([0, 10, 25])), rng.uniform(0, 2), int(rng.choice([3, 8, 99]))
    whine = tone(rng, pitches, *shape)
    whine *= 1 + rng.choice([0, rng.uniform(0, 0.7)]) * cycle
    if rng.random() < 0.6:  # gears, and the housing's resonances
        whine += steady_noise(rng, n) * decibels(rng, -30, -3)
        whine = recolour(rng, whine, log_uniform(rng, 60, 600), 0.5)
    cuts = np.cumsum([len(time) for time in moves])[:-1]
    return _in_silence(rng, np.split(whine * np.concatenate(envelopes), cuts), length)


def _through_mouth(rng: Rng, sound: Floats, size: float, damping: float) -> Floats:
    """Four resonances of a vocal tract that holds still; `size` is 1 for a man's."""
    centres = rng.uniform([350, 1000, 2200, 3300], [850, 1900, 2900, 4300]) / size
    peaks = (signal.iirpeak(f, f / (damping * rng.uniform(60, 160)), RATE) for f in centres)
    return unit(np.sum([signal.lfilter(*p, sound) * decibels(rng, -12, 0) for p in peaks], axis=0))


def _cough(rng: Rng, size: float) -> Floats:
    """An explosion, a rush of air, and often a rough voiced end."""
    time = _time(rng.uniform(0.2, 0.5))
    rush = rng.standard_normal(len(time), np.float32)
    rush = _through_mouth(rng, rush, size, rng.uniform(1.5, 5))
    rush += steady_noise(rng, len(time)) * decibels(rng, -14, 3)
    envelope = np.exp(-time / rng.uniform(0.02, 0.07)) + rng.uniform(0.1, 0.5) * np.exp(
        -time / 0.15
    )
    sound = rush * envelope * np.minimum(time / rng.uniform(0.003, 0.025), 1)
    if rng.random() < 0.65:
        pitches = rng.uniform(130, 330) / size * np.exp(-rng.uniform(0, 2) * time)
        pitches *= 1 + rng.uniform(0.03, 0.15) * wander(rng, len(time), 0.006)
        voiced = _through_mouth(rng, tone(rng, pitches, 6, 0.5), size, 2)
        swell = (time / time[-1] - rng.choice([0.12, rng.uniform(0.5, 0.8)])) / rng.uniform(
            0.06, 0.16
        )
        sound += voiced * np.exp(-(swell**2)) * rng.uniform(0.15, 0.7)
    return unit(sound * np.minimum(time[::-1] / 0.04, 1))


def _sneeze(rng: Rng, size: float) -> Floats:
    time = _time(rng.uniform(0.08, 0.22))
    hiss = recolour(rng, rng.standard_normal(len(time), np.float32), rng.uniform(1200, 3000), 0.5)
    sneeze = _cough(rng, size)
    sneeze[: len(time)] += 2 * (hiss * signal.windows.tukey(len(time)))[: len(sneeze)]
    return sneeze


def _cry(rng: Rng, pitch: float) -> Floats:
    """One breath of an infant's wail."""
    time = _time(rng.uniform(0.4, 1.8))
    arch = np.sin(np.pi * (time / time[-1]) ** rng.uniform(0.4, 1)).clip(0) ** 0.5
    tremor = rng.uniform(0.005, 0.04) * wander(rng, len(time), rng.uniform(0.01, 0.08))
    wail = tone(rng, pitch * (0.75 + rng.uniform(0.15, 0.45) * arch + tremor), 8, 0.3)
    wail += rng.standard_normal(len(time), np.float32) * decibels(rng, -30, -6)
    return _through_mouth(rng, wail, rng.uniform(0.56, 0.7), 3) * arch


def mouth_noise(rng: Rng, length: int) -> Floats:
    """One person's coughs, sneezes or crying."""
    kind, size, pitch = rng.random(), rng.uniform(0.75, 1.05), rng.uniform(370, 560)
    if kind < 0.65:
        fits = ([_cough(rng, size) for _ in range(rng.integers(1, 4))] for _ in range(5))
    elif kind < 0.82:
        fits = ([_sneeze(rng, size)] for _ in range(6))
    else:
        fits = ([_cry(rng, pitch) for _ in range(rng.integers(1, 4))] for _ in range(3))
    return _in_silence(rng, [np.concatenate(fit) for fit in fits], length)


def loud_parts(rng: Rng, sound: Floats) -> Floats:
    """A recording's events alone, as they would stand out in a quieter room."""
    step = RATE // 100
    levels = np.sqrt(np.square(sound[: len(sound) // step * step]).reshape(-1, step).mean(axis=1))
    loud = ndimage.maximum_filter1d(
        levels > np.percentile(levels, rng.uniform(75, 97)), 21, origin=8
    )
    gate = ndimage.uniform_filter1d(loud.astype(np.float32).repeat(step), 2 * step)
    return sound * np.pad(gate, (0, len(sound) - len(gate)))
