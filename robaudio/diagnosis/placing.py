"""An array's profile, from a voice ahead of the robot, one at its left, and one from elsewhere.

How much sooner a microphone hears the first is how far forward it is, and likewise to the left.
"""

import cmath
import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from robaudio.compiled.structs import Complexes, Doubles
from robaudio.core.geometry import SPACING_RANGE, Profile
from robaudio.core.microphone_report import INVERTED, listed, microphone_faults, used_channels
from robaudio.core.settings import DEFAULT_SPACING, Settings
from robaudio.diagnosis.arrival import fit_wave, measure_arrival, tolerance
from robaudio.diagnosis.quiet import process_quietly
from robaudio.diagnosis.spacing import Baseline
from robaudio.diagnosis.spectra import spectra_of
from robaudio.dsp.acoustics import SOUND_SPEED
from robaudio.frontend import FrontEnd

PLACES = ("straight ahead", "the robot's left", "anywhere else")
SHORTEST = 2.0  # s of each recording
_BEST_SPACING = 0.04  # m, for the pair
_SCALES = (0.65, 1.35)  # by which a talker's height or a housing may change the array's size


def _points(places: Complexes) -> Doubles:
    return np.stack([places.real, places.imag], axis=1)


def calibrate(
    recordings: Sequence[np.ndarray], rate: int, settings: Settings
) -> tuple[Profile, list[str]]:
    """A profile in the robot's frame, and lines that say what was found.

    `recordings` are (samples, channels) from each of PLACES. The shape of the settings' `array`,
    or their `spacing`, is checked and kept. Raises ValueError with a remedy.
    """
    given, n_channels = settings.profile, recordings[0].shape[1]
    for audio, place in zip(recordings, PLACES, strict=True):
        if len(audio) < SHORTEST * rate:
            raise ValueError(f"the recording from {place} is under {SHORTEST:g} s: talk for longer")
    channels, signs, lines = _find_microphones(np.concatenate(recordings), rate, settings)
    spectra = [spectra_of(audio[:, channels] * signs, rate) for audio in recordings]
    whole = np.concatenate(spectra, axis=1)
    skews = np.array([0, *(Baseline(whole[0], other, DEFAULT_SPACING).skew for other in whole[1:])])
    for channel, skew in zip(channels, skews, strict=True):
        if skew:
            early = f"{1e6 * abs(skew):.0f} µs {'early' if skew > 0 else 'late'}"
            lines.append(f"channel {channel} is {early}, which robaudio corrects as it runs")
    leads = []
    for each, place in zip(spectra, PLACES, strict=True):
        if not (arrival := measure_arrival(each)).is_clear:
            raise ValueError(
                f"no one clear voice was heard from {place}: talk louder, about a metre away, "
                "while nobody else does"
            )
        leads.append(arrival.leads - SOUND_SPEED * (skews - skews.mean()))

    places = leads[0] + 1j * leads[1]  # forward and to the left
    if given:
        places, line = _fit_profile(places, channels, given)
    else:
        places, line = _straighten(places, settings.spacing)
    direction, error = fit_wave(leads[2], _points(places))
    profile = _profile(places, channels, n_channels, settings)
    is_line = profile.microphones(profile.pair, None).in_a_line
    if (
        error > tolerance(_points(places))
        or not (0 if is_line else 0.6) <= math.hypot(*direction) < 1.4
    ):
        raise ValueError(
            "the third voice does not fit the first two: keep the robot still, and talk from "
            "straight ahead and then from its left, at about its height"
        )
    first, second = profile.pair
    spacing = math.dist(profile.positions[first], profile.positions[second])
    lines += [
        line,
        f"the pair is channels {first} and {second}, {1000 * spacing:.0f} mm apart, and its "
        f"mounting {profile.mounting:.0f}°",
        "the microphones are in a line, which cannot tell its front from its back"
        if is_line
        else f"the third voice came from {math.degrees(math.atan2(*direction[::-1])):.0f}°: "
        "if it did not, calibrate again",
    ]
    return profile, lines


def _echo_channel(settings: Settings) -> int | None:
    profile = settings.profile
    return (
        profile.echo_channel if profile and settings.echo_channel is None else settings.echo_channel
    )


def _find_microphones(
    audio: np.ndarray, rate: int, settings: Settings
) -> tuple[list[int], Doubles, list[str]]:
    """The channels that the chain would use without a profile, and their polarities."""
    front = FrontEnd(rate, suppressor="subtraction", echo_channel=_echo_channel(settings))
    report = process_quietly(front, audio).hops["microphones"][-1]
    channels, lines = used_channels(report), microphone_faults(report)
    inverted = [int(c) for c in report.channels[report.health == INVERTED]]
    if settings.profile and set(settings.profile.positions) <= set(channels):
        channels = sorted(settings.profile.positions)
    if len(channels) < 2:
        why = f" ({'; '.join(lines)})" if lines else ""
        raise ValueError(
            f"only {listed(channels)} is a raw microphone{why}, and an array needs two: "
            "see robaudio doctor"
        )
    lines.insert(0, f"{listed(channels)} are raw microphones")
    if inverted:
        lines.append(f"inverted polarity on {listed(inverted)}, which robaudio corrects as it runs")
    return channels, np.where(np.isin(channels, inverted), -1.0, 1.0), lines


def _straighten(places: Complexes, spacing: float | None) -> tuple[Complexes, str]:
    """Microphones that are nearly in a line are put on it, since the rest is error."""
    axis = cmath.exp(0.5j * cmath.phase((places**2).sum()))
    along, across = (places / axis).real, (places / axis).imag
    if np.ptp(across) < 0.003 + 0.08 * np.ptp(along):
        places = along * axis
    if spacing is None:
        return places, "their positions were measured"
    if len(places) > 2:
        raise ValueError(
            f"`spacing` is for a pair, and there are {len(places)} microphones: drop it, or "
            "give the `array`"
        )
    heard = abs(places[1] - places[0])
    if not _SCALES[0] < heard / spacing < _SCALES[1]:
        raise ValueError(
            f"the `spacing` is {1000 * spacing:.3g} mm but sounds like {1000 * heard:.0f} mm: "
            "measure it again, or drop it"
        )
    return places * spacing / heard, "the sound fits the given spacing"


def _fit_profile(heard: Complexes, channels: list[int], given: Profile) -> tuple[Complexes, str]:
    """The profile's shape, turned, mirrored and renumbered to lie on the places that were heard."""
    named = list(given.positions)
    if len(named) != len(channels):
        raise ValueError(
            f"the profile has {len(named)} microphones, but {listed(channels)} are raw ones: see "
            "robaudio doctor, or drop `array` to have their positions measured"
        )
    shape = np.array([complex(*xy) for xy in given.positions.values()])
    shape, allowed = shape - shape.mean(), tolerance(_points(heard))
    moved = np.not_equal.outer(channels, named)
    fits = []
    for is_mirrored, degrees in itertools.product((False, True), range(0, 360, 5)):
        turned = (shape.conj() if is_mirrored else shape) * cmath.exp(1j * math.radians(degrees))
        order = linear_sum_assignment(abs(heard[:, None] - turned) ** 2)[1]
        factor = np.vdot(turned[order], heard) / np.vdot(turned, turned)
        error = abs(heard - factor * turned[order]).max()
        # A symmetric array fits in several ways: tell the one that moves the fewest channels.
        wrong = [c for m, c in enumerate(channels) if moved[m, order[m]]]
        cost = error / allowed + 0.02 * len(wrong) + 0.01 * is_mirrored
        fits.append((cost, error, factor, turned[order], is_mirrored, wrong))
    _, error, factor, places, is_mirrored, wrong = min(fits, key=lambda fit: fit[0])
    if error > 1.5 * allowed or not _SCALES[0] < abs(factor) < _SCALES[1]:
        raise ValueError(
            "the sound does not fit the profile's positions in any order: check them, or drop "
            "`array` to have them measured"
        )
    faults = ["is mirrored, as if upside down"] * is_mirrored
    faults += [f"has {listed(wrong)} in other places"] if wrong else []
    told = f"the array {' and '.join(faults)}: the new profile allows for that"
    return places * factor / abs(factor), told if faults else "the sound fits the given positions"


def _profile(
    places: Complexes, channels: list[int], n_channels: int, settings: Settings
) -> Profile:
    positions = {
        c: (round(z.real, 4) + 0.0, round(z.imag, 4) + 0.0)
        for c, z in zip(channels, places.tolist(), strict=True)
    }
    choices = []
    for first, second in itertools.permutations(channels, 2):
        axis = complex(*positions[second]) - complex(*positions[first])
        mounting = math.degrees(cmath.phase(axis / 1j))  # 0 with the second at the robot's left
        if SPACING_RANGE[0] <= abs(axis) <= SPACING_RANGE[1]:
            oddness = abs(math.log(abs(axis) / _BEST_SPACING)) + abs(mounting) / 360
            choices.append((oddness, (first, second), round(mounting, 1) + 0.0))
    if not choices:
        raise ValueError(
            "no two microphones sound {:g} to {:g} mm apart: talk from straight ahead and then "
            "from the left, and see robaudio doctor".format(*(1000 * gap for gap in SPACING_RANGE))
        )
    _, pair, mounting = min(choices)
    given = settings.profile or Profile("", "the calibrated array", n_channels, positions, pair)
    return dataclasses.replace(
        given,
        n_channels=n_channels,
        positions=positions,
        pair=pair,
        mounting=mounting,
        echo_channel=_echo_channel(settings),
    )
