"""Whether an array's channels are where its profile says."""

import itertools
import math

import numpy as np

from robaudio.compiled.structs import Complexes, Doubles
from robaudio.core.geometry import Microphones
from robaudio.diagnosis.arrival import fit_wave, measure_arrival, tolerance
from robaudio.diagnosis.findings import Finding
from robaudio.diagnosis.spacing import Baseline
from robaudio.dsp.acoustics import SOUND_SPEED

_CALIBRATE = "robaudio calibrate writes a profile for it as it is"
_CLEAR_OBJECTION = 0.35  # to the distances between microphones, as a mean over all pairs


def judge_order(spectra: Complexes, microphones: Microphones, talker: float | None) -> Finding:
    """Of three microphones or more. `talker` is an azimuth in the robot's frame, if it is known.

    One talker's delays show most swaps. The room's diffuse sound tells the distances, and so which.
    """
    given, channels = np.array(microphones.positions), microphones.channels
    pairs, arrival = list(itertools.combinations(range(len(given)), 2)), measure_arrival(spectra)
    baselines = [Baseline(spectra[a], spectra[b], math.dist(given[a], given[b])) for a, b in pairs]
    leads = arrival.leads.copy()
    for (a, b), baseline in zip(pairs, baselines, strict=True):
        leads[[a, b]] += np.array([1, -1]) * baseline.skew * SOUND_SPEED / len(given)

    def misfits(positions: Doubles) -> tuple[float, float]:
        """Of the delays and of the distances; each is 1 where it is clearly wrong."""
        direction, error = fit_wave(leads, positions)
        wave = max(error / tolerance(given), (np.linalg.norm(direction) - 1) / 0.45)
        gaps = (math.dist(positions[a], positions[b]) for a, b in pairs)
        room = np.mean(
            [min(line.objection(gap), 2) for line, gap in zip(baselines, gaps, strict=True)]
        )
        return float(wave) * arrival.is_clear, float(room) / _CLEAR_OBJECTION

    swapped = {}
    for a, b in pairs:
        swapped[a, b] = given.copy()
        swapped[a, b][[a, b]] = given[[b, a]]
    scores = {pair: sum(misfits(positions)) for pair, positions in swapped.items()}
    (wave, room), best = misfits(given), min(scores.values())
    if max(wave, room) > 1 and best < 0.5 * (wave + room):
        likely = [pair for pair in pairs if scores[pair] < 1.15 * best + 0.1]
        if talker is not None and arrival.is_clear:
            angle = math.radians(talker - microphones.mounting)
            toward = {
                pair: fit_wave(leads, swapped[pair])[0] @ (math.sin(angle), math.cos(angle))
                for pair in likely
            }
            likely = [pair for pair in likely if toward[pair] > max(toward.values()) - 0.3]
        names = sorted((sorted(channels[m] for m in pair) for pair in likely), reverse=True)
        first, *others = (f"{a} and {b}" for a, b in names)
        alike = f" (or {', or '.join(others)}, which sounds the same from here)" if others else ""
        swap = f"channels {first} are swapped{alike}. Exchange them, or {_CALIBRATE}."
        return Finding("order", "problem", swap)
    if wave > 1.5 or room > 2.5:
        wrong = "the sound contradicts the profile's positions: several channels may be swapped"
        return Finding("order", "problem", f"{wrong}, or it is another array. {_CALIBRATE}.")
    if arrival.is_clear:
        return Finding("order", "ok", "the sound fits the order of the profile's channels")
    return Finding("order", "note", "no one clear voice was heard, so channels may yet be swapped")
