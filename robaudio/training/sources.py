"""Dry sounds for training: voices and noises, varied, and synthetic machines and music."""

import numpy as np
from scipy import ndimage, signal

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.simulation import looped
from robaudio.training.corpus import Pool

Rng = np.random.Generator

_SPEED_STEPS = 64  # speeds are multiples of its inverse, so that resampling is quick
_CYCLE = 2048  # samples in one period of a tone's waveform
_MAJOR_SCALE = np.array([-5, -3, -1, 0, 2, 4, 5, 7, 9])  # semitones from the key note


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def decibels(rng: Rng, low: float, high: float) -> float:
    """An amplitude factor, uniform in dB."""
    return float(10 ** (rng.uniform(low, high) / 20))


def unit(sound: np.ndarray) -> Floats:
    """Scaled to unit power; for (samples, microphones), at the first microphone."""
    first = sound if sound.ndim == 1 else sound[:, 0]
    return (sound / float(first.std() + 1e-12)).astype(np.float32, copy=False)


def wander(rng: Rng, length: int, seconds: float) -> Floats:
    """A random curve of about unit size that changes course every `seconds`."""
    knots = rng.standard_normal(int(length / RATE / seconds) + 2)
    coarse = np.interp(np.arange(0, length, 16) / RATE / seconds, np.arange(len(knots)), knots)
    return coarse.astype(np.float32).repeat(16)[:length]


def recolour(rng: Rng, sound: Floats, corner: float, strength: float) -> Floats:
    """A high-pass at about `corner` Hz, and a random second-order tone control."""
    high_pass = signal.butter(rng.choice([2, 4]), corner, "highpass", fs=RATE, output="sos")
    control = [1, *rng.uniform(-strength, strength, 2), 1, *rng.uniform(-strength, strength, 2)]
    return unit(signal.sosfilt(np.vstack([high_pass, control]), sound))


def stretch(rng: Rng, recording: Floats, length: int, speed: float) -> Floats:
    """A random stretch of a recording's first channel, played at `speed`."""
    mono = recording if recording.ndim == 1 else recording[:, 0]
    steps = round(_SPEED_STEPS * speed)
    sound = looped(rng, mono, length * steps // _SPEED_STEPS + 2)
    return signal.resample_poly(sound, _SPEED_STEPS, steps)[:length]


def voice(rng: Rng, speech: Pool, length: int) -> Floats:
    """Unbroken speech at unit power."""
    speed = log_uniform(rng, 0.82, 1.18) if rng.random() < 0.6 else 1.0
    sound = stretch(rng, speech.pick(rng), length, speed)
    corner = rng.uniform(30, 70) if rng.random() < 0.4 else rng.uniform(70, 120)
    return recolour(rng, sound, corner, float(rng.choice([0.1, 0.35])))


def recorded_noise(rng: Rng, noise: Pool, length: int, count: int = 1) -> list[Floats]:
    """`count` stretches of one recording, altered alike."""
    speed = log_uniform(rng, 0.6, 1.6) if rng.random() < 0.6 else 1.0
    sound = stretch(rng, noise.pick(rng, evenness=0.5), length * min(count, 2), speed)
    sound = sound[::-1] if rng.random() < 0.1 else sound
    sound = recolour(rng, sound, 100 if rng.random() < 0.7 else rng.uniform(15, 250), 0.4)
    return [looped(rng, sound, length) for _ in range(count)]


def steady_noise(rng: Rng, length: int) -> Floats:
    """Noise with a random smooth spectrum that falls toward the treble."""
    frequencies = np.fft.rfftfreq(512, 1 / RATE)
    knots = np.geomspace(60, 8000, 14)
    levels = rng.normal(0, rng.uniform(1, 6), 14) - rng.uniform(-1, 8) * np.log2(knots)
    shape = 10 ** (np.interp(frequencies, [0, *knots], [levels[0] - 30, *levels]) / 20)
    taps = np.fft.fftshift(np.fft.irfft(shape)) * np.hanning(512)
    white = rng.standard_normal(length + 511, np.float32)
    return unit(signal.oaconvolve(white, taps.astype(np.float32), "valid"))


def tone(rng: Rng, pitches: np.ndarray, roughness: float, slope: float, most: int = 999) -> Floats:
    """Harmonics of a pitch in Hz that fall by `slope`, each weakened by up to `roughness` dB."""
    harmonics = np.arange(1, np.clip(int(7800 / pitches.max()), 1, most) + 1)
    sizes = 10 ** (rng.uniform(-roughness, 0, len(harmonics)) / 20) * harmonics**-slope
    cycle = np.fft.irfft([0, *(sizes * np.exp(7j * rng.random(len(harmonics))))], _CYCLE)
    phase = np.cumsum(pitches, dtype=float) / RATE % 1
    return unit(np.interp(phase * _CYCLE, np.arange(_CYCLE + 1), [*cycle, cycle[0]]))


def machine(rng: Rng, length: int) -> Floats:
    """A fan (steady harmonics over a rush of air) or a servo (a whine that glides and stops)."""
    servo = rng.random() < 0.65
    pitch = log_uniform(rng, *((90, float(rng.choice([500, 2500]))) if servo else (45, 500)))
    glide = rng.uniform(0.02, 0.25) if servo else rng.uniform(0, 0.01)
    pitches = pitch * np.exp(glide * wander(rng, length, rng.uniform(0.3, 2)))
    tones = tone(rng, pitches, 20, rng.uniform(0, 1.5))
    if rng.random() < 0.5:  # the housing's resonances
        tones = recolour(rng, tones, log_uniform(rng, 60, 600), 0.5)
    sound = tones + decibels(rng, -25, 8) * steady_noise(rng, length)
    if servo:
        sound *= np.clip(8 * wander(rng, length, rng.uniform(0.4, 2)), 0.02, 1)
    return unit(sound)


def _melody(rng: Rng, length: int, key: float, beat: int, sung: bool = False) -> Floats:
    """Notes on a scale about `key` Hz, each some beats of `beat` samples long."""
    held = beat * rng.choice([1, 2, 3, 4, 6], length // beat + 1, p=[0.35, 0.35, 0.1, 0.15, 0.05])
    starts = np.cumsum(held) - held
    note = np.repeat(np.arange(len(held)), held)[:length]
    degrees = np.cumsum(rng.integers(-2, 3, len(held))) % len(_MAJOR_SCALE)
    glide = round(RATE * rng.uniform(0.002, 0.12 if sung else 0.04))
    semitones = ndimage.uniform_filter1d(_MAJOR_SCALE[degrees][note].astype(np.float32), glide)
    since = (np.arange(length) - starts[note]) / RATE
    vibrato = np.sin(2 * np.pi * rng.uniform(4.5, 7) * since) * np.minimum(3 * since, 1)
    semitones += rng.choice([0, rng.uniform(0.1, 0.6)]) * vibrato
    semitones += (0.2 if sung else 0.03) * wander(rng, length, 0.08)
    decay = 0.0 if sung or rng.random() < 0.5 else rng.uniform(1, 10)
    loudness = (rng.uniform(0.4, 1, len(held)) * (rng.random(len(held)) > 0.15))[note]
    envelope = ndimage.uniform_filter1d(loudness * np.exp(-decay * since), glide)
    timbre = (3, 0.0) if sung else (15, rng.uniform(0.3, 2))
    return unit(tone(rng, key * 2 ** (semitones / 12), *timbre) * envelope)


def _sing(rng: Rng, words: Floats, melody: Floats) -> Floats:
    """A vocoder: the melody, shaped by the formants of the words, which are drawn out."""
    breath = rng.standard_normal(len(melody), np.float32) * decibels(rng, -30, -12)
    carrier, spoken = (signal.stft(sound, nperseg=512)[2] for sound in (melody + breath, words))
    frames = np.linspace(0, spoken.shape[1] - 1, carrier.shape[1]).round().astype(int)
    formants = ndimage.gaussian_filter(abs(spoken[:, frames]) ** 2, (3, 1)) ** 0.45
    return unit(signal.istft(carrier * formants)[1][: len(melody)])


def music(rng: Rng, speech: Pool, length: int) -> Floats:
    """A lead over a bass and a second part. A singer is never alone: that would be a talker."""
    key, beat = log_uniform(rng, 120, 400), round(RATE * rng.uniform(0.13, 0.33))
    sung = rng.random() < 0.55
    lead = _melody(rng, length, key, beat, sung)
    if sung:
        lead = _sing(rng, voice(rng, speech, round(length / rng.uniform(1.3, 3.5))), lead)
    band = sum(_melody(rng, length, key * octave, beat) for octave in (0.5, rng.choice([1, 2])))
    drum = np.exp(-(np.arange(length) % (2 * beat)) / (RATE * rng.uniform(0.01, 0.08)))
    band = unit(band + unit(drum * steady_noise(rng, length)) * decibels(rng, -20, 3))
    return recolour(rng, lead + band * decibels(rng, -12 if sung else -25, 2), 90, 0.4)


def knocks(rng: Rng, length: int) -> Floats:
    """Thuds, clicks and clinks, each peaking at about one."""
    sound, time = np.zeros(length, np.float32), np.arange(RATE // 2) / RATE
    for start in rng.integers(0, length, rng.integers(2, 16)):
        modes = np.exp(rng.uniform(np.log(80), np.log(7000), (rng.integers(1, 6), 1)))
        ring = np.sin(2 * np.pi * modes * time).mean(0) * np.exp(
            -time / log_uniform(rng, 0.004, 0.1)
        )
        burst = rng.standard_normal(len(time)) * np.exp(-time / log_uniform(rng, 0.001, 0.02))
        knock = decibels(rng, -12, 0) * (ring + rng.random() * burst)
        sound[start : start + len(knock)] += knock[: length - start]
    return sound
