"""One listener: beams and a suppressor, toward everyone in the room or toward one talker."""

import math

from robaudio.compiled.arithmetic import TINY_POWER, clip, follow, log, power, scaled
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.memory import copy_struct, zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, HOP
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.pipeline.beams.mvdr import LEARNT, doubt_beams
from robaudio.pipeline.beams.stage import Beams, learn_from_output, listen_toward
from robaudio.pipeline.calibration.layout import Layout
from robaudio.pipeline.echo.stage import Echo
from robaudio.pipeline.ica import Ica
from robaudio.pipeline.suppression.features import Conditions, Features, compute_features
from robaudio.pipeline.suppression.floor import Floor, track_floor
from robaudio.pipeline.suppression.network import Network, NetworkState, apply_filter, infer
from robaudio.pipeline.suppression.onset import Onset, follow_onset, keep_onset
from robaudio.pipeline.suppression.pacing import Pacing, is_due
from robaudio.pipeline.suppression.subtraction import (
    Subtraction,
    hedge,
    subtract,
    subtract_again,
    update_noise,
)

_PRESENCE_FADE = 0.1  # in a tick
_CLEARLY_MORE = 2.0  # in power


class Common(Struct):
    """What every slot shares."""

    learned: bool
    low_latency: bool
    beam_kept: float  # a recogniser prefers left-over noise to damaged speech
    phase: int  # of this hop within 16 ms. Statistics move at phase 0: on a tick
    layout: Layout
    spectra: Complexes = array(MOST_MICROPHONES, BINS + 1)
    echo: Echo
    ica: Ica
    network: Network


class Slot(Struct):
    probability: float  # of speech: anyone's, or when steered, the talker's
    presence: float  # the same, fading slowly
    beams: Beams
    floor: Floor
    subtraction: Subtraction
    conditions: Conditions
    features: Features
    pacing: Pacing
    onset: Onset
    network: NetworkState
    speech: Complexes = array(BINS + 1)
    speech_share: Floats = array(BINS)
    output: Complexes = array(BINS + 1)  # `speech`, with some of the beam mixed back
    overlap: Floats = array(HOP)


@kernel
def open_slot(slot: Slot, everyone: Slot) -> None:
    """Begin a steered slot with all that `everyone` knows of the noise."""
    copy_struct(everyone, slot)
    zero(slot.overlap)
    doubt_beams(slot.beams.mvdr, 0.0)
    slot.conditions.steered, slot.presence = True, 0.0


@large_kernel
def suppress(slot: Slot, common: Common, azimuth: float, confidence: float) -> None:
    """Fill `speech` and `probability`, listening toward an azimuth in the array's frame."""
    tick, layout, beams, conditions = common.phase == 0, common.layout, slot.beams, slot.conditions
    listen_toward(beams, layout, common.ica, common.spectra[:], azimuth, conditions.steered, tick)
    if tick:
        track_floor(slot.floor, beams.pair.toward[:])
    if not common.learned:
        if tick:
            update_noise(slot.subtraction, slot.floor, beams.noise[:], layout.count > 1)
        slot.probability = subtract(
            slot.subtraction, slot.floor, beams.pair.toward[:], slot.speech[:]
        )
        return
    if not common.low_latency or is_due(slot.pacing, beams.pair.toward[:], tick):
        conditions.microphones, conditions.confidence = layout.count, confidence
        conditions.low_latency, conditions.echo_present = common.low_latency, common.echo.present
        conditions.log_spacing = log(clip(layout.spacing, 0.012, 0.1) / 0.035)
        conditions.side = math.sin(math.radians(azimuth - layout.broadside))
        compute_features(slot.features, beams, slot.floor, common.echo.power[:], conditions, tick)
        infer(common.network, slot.network, slot.features.inputs[:], tick)
    slot.probability = slot.network.probability
    apply_filter(slot.network.filter[:], beams, slot.speech[:])


@inline
def take_in(everyone: Slot, talker: Slot) -> None:
    """Or everyone's beams could learn one of two voices as noise, and the tracker lose it."""
    for k in range(BINS):
        own, known = talker.speech[k], everyone.speech[k]
        everyone.speech[k] = own if power(own) > _CLEARLY_MORE * power(known) else known


@inline
def _learn(slot: Slot, common: Common) -> None:
    speech, share = slot.speech[:], slot.speech_share[:]
    for k in range(BINS):
        passed = power(speech[k]) / (power(slot.beams.pair.toward[k]) + TINY_POWER)
        share[k] = passed if passed < 1.0 else 1.0
    if common.layout.count == 1:
        return
    if not common.learned:
        hedge(slot.subtraction, speech, share, slot.probability)
        speech, share = slot.subtraction.sure[:], slot.subtraction.unsure[:]
    learn_from_output(
        slot.beams, common.layout.count, common.spectra[:], speech, share, slot.probability
    )


@large_kernel
def conclude(slot: Slot, common: Common) -> None:
    """Let the beams learn from `speech` and `probability`, and fill `output`."""
    tick, gains = common.phase == 0, common.echo.residual.gains
    if common.learned:
        for k in range(BINS):
            slot.output[k] = slot.speech[k]
        if not slot.conditions.steered and not common.echo.residual.active:
            beam, floor = slot.beams.pair.toward[:], slot.floor.power[:]
            if tick:
                follow_onset(slot.onset, beam, floor)
            keep_onset(slot.onset, beam, floor, slot.output[:])
    else:
        subtract_again(slot.subtraction, slot.beams, common.layout.count, tick, slot.output[:])
        for k in range(BINS):
            slot.output[k] = scaled(slot.output[k], gains[k])
    if tick:
        _learn(slot, common)
        slot.presence = follow(slot.presence, 0.0, _PRESENCE_FADE)
    slot.presence = max(slot.presence, slot.probability)
    # Between one talker's words, what the beam holds may be another's.
    kept = common.beam_kept * (slot.presence if slot.conditions.steered else 1.0)
    for k in range(BINS):
        removed = slot.beams.mvdr.beams[LEARNT, k] - slot.output[k]
        slot.output[k] += scaled(removed, kept * gains[k])


@kernel
def fall_silent(slot: Slot) -> None:
    """For a frame of digital silence, in which every statistic waits as it is."""
    slot.probability = 0.0
    zero(slot.output)
