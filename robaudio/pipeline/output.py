"""The end of a hop: back to samples, the gain, and the record of who spoke."""

import math

from robaudio.compiled.arithmetic import scaled
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.chunks import (
    BEARING,
    ENDED,
    EVERYONES,
    OWN,
    SILENT,
    TALKER_ENDED,
    TALKER_EVENT,
    Hop,
)
from robaudio.core.constants import BINS, FRAME, HOP, MOST_TALKERS, RATE
from robaudio.dsp.stft import Stft, analyse, synthesise
from robaudio.pipeline.activity import Activity, ActivityRule, begin, detect
from robaudio.pipeline.gain import Gain, amplify, choose_gain
from robaudio.pipeline.slot import Common, Slot
from robaudio.pipeline.talkers import Talkers, lead_in
from robaudio.pipeline.tracking.tracker import Tracker

_BEARING_INTERVAL = RATE // 10  # samples
_MICROPHONE_KEPT = 0.3


class Output(Struct):
    passes_through: bool  # the first microphone, untouched
    activity: Activity  # of anyone who is wanted
    gain: Gain
    recent_untouched: Floats = array(FRAME)
    unprocessed: Floats = array(HOP)  # of the hop before
    speech: Complexes = array(BINS + 1)
    noise: Complexes = array(BINS + 1)
    overlaps: Floats = array(2, HOP)


@kernel
def keep_untouched(output: Output, stft: Stft, samples: Floats) -> None:
    if output.passes_through:
        analyse(stft, samples, output.recent_untouched[:], output.speech[:])


@kernel
def report_unprocessed(output: Output, samples: Floats, hop: Hop) -> None:
    """A hop late, like the speech."""
    for n in range(len(samples)):
        hop.unprocessed[n], output.unprocessed[n] = output.unprocessed[n], samples[n]


@inline
def _temper_overlap(speech: Complexes, common: Common, talkers: Talkers) -> None:
    """No one beam does justice to two voices at once, so some of a microphone is mixed back."""
    first = second = 0.0
    for t in range(MOST_TALKERS):
        presence = talkers.slots[t].presence
        if talkers.roles[t].separated and talkers.roles[t].activity.in_speech:
            first, second = max(first, presence), max(second, min(first, presence))
    for k in range(BINS if second > 0 else 0):
        share = _MICROPHONE_KEPT * second * common.echo.residual.gains[k]
        speech[k] += scaled(common.spectra[0, k] - speech[k], share)


@large_kernel
def mix(output: Output, common: Common, everyone: Slot, talkers: Talkers, heard: bool) -> None:
    """Fill the spectra of the speech and the noise."""
    beams = everyone.beams
    for k in range(BINS):
        removed = beams.pair.toward[k] - everyone.speech[k]
        output.noise[k] = beams.projected_noise[k] if common.layout.count > 1 else removed
    if not heard:
        zero(output.noise)
    if output.passes_through:
        return
    for k in range(BINS):
        output.speech[k] = 0.0 if talkers.excluding else everyone.output[k]
    if heard and not talkers.excluding:
        _temper_overlap(output.speech[:], common, talkers)
    for t in range(MOST_TALKERS):
        if talkers.excluding and talkers.roles[t].separated:
            for k in range(BINS):
                output.speech[k] += talkers.slots[t].output[k]


@kernel
def report_talkers(
    talkers: Talkers, tracker: Tracker, oriented: bool, length: int, hop: Hop
) -> None:
    """Fill the hop's `talkers`, and its `azimuth` with that of the one most heard."""
    hop.events, hop.azimuth, hop.confidence, most = 0, math.nan, 0.0, -1.0
    hop.facing = tracker.facing
    for t in range(MOST_TALKERS):
        role, track, lane = talkers.roles[t], tracker.tracks[t], hop.talkers[t]
        located = oriented and tracker.loudest.weight > 0
        lane.id, lane.events, lane.ignored = role.id, role.event, not role.wanted
        lane.azimuth = track.azimuth if located else math.nan
        lane.confidence = track.bearing.confidence if located else 0.0
        lane.speech_probability = role.probability
        lane.in_speech, lane.voiced = role.activity.in_speech, role.activity.voiced
        shares = role.activity.in_speech or role.probability > 0
        lane.source = OWN if role.separated else EVERYONES if shares else SILENT
        lane.lead_in = lead_in(talkers, tracker, t) if role.event else 0
        lane.silence, lane.heard = role.activity.silence, track.exists and track.quiet == 0
        role.since_bearing = role.since_bearing + length if lane.in_speech else _BEARING_INTERVAL
        if lane.voiced and located and role.since_bearing >= _BEARING_INTERVAL:
            lane.events, role.since_bearing = lane.events | BEARING, 0
        if lane.voiced and track.share > most:
            hop.azimuth, hop.confidence, most = lane.azimuth, lane.confidence, track.share
        hop.events |= TALKER_EVENT * (lane.events != 0) | TALKER_ENDED * (role.event == ENDED)


@large_kernel
def report_speech(
    output: Output, talkers: Talkers, rule: ActivityRule, anyones: float, hop: Hop
) -> None:
    """Whether anyone who is wanted speaks. That spans every talker's own speech."""
    probability, speaking, activity = 0.0 if talkers.excluding else anyones, False, output.activity
    for t in range(MOST_TALKERS):
        role = talkers.roles[t]
        speaking |= role.activity.in_speech
        if role.activity.in_speech or talkers.excluding:
            probability = max(probability, role.probability)
    event = detect(activity, rule, probability, not talkers.selective)
    if speaking and not activity.in_speech:
        started = begin(activity)
        event = 0 if event == ENDED else started
    hop.events, hop.start_odds = hop.events | event, rule.start_odds
    hop.speech_probability, hop.in_speech = probability, activity.in_speech


@large_kernel
def sound(output: Output, stft: Stft, everyone: Slot, talkers: Talkers, hop: Hop) -> None:
    """Fill the hop's audio, all with one gain."""
    length, gain = stft.hop, output.gain
    synthesise(stft, output.speech[:], output.overlaps[0], hop.speech[:])
    synthesise(stft, output.noise[:], output.overlaps[1], hop.noise[:])
    choose_gain(gain, hop.speech[:length], hop.in_speech and hop.speech_probability > 0.5)
    amplify(gain, hop.speech[:length])
    amplify(gain, hop.noise[:length])
    hop.gain_db, hop.selective = gain.decibels, talkers.selective
    if talkers.selective:
        synthesise(stft, everyone.output[:], everyone.overlap[:], hop.everyone[:])
        amplify(gain, hop.everyone[:length])
    for t in range(MOST_TALKERS):
        if talkers.roles[t].separated:
            synthesise(stft, talkers.slots[t].output[:], talkers.slots[t].overlap[:], hop.voices[t])
            amplify(gain, hop.voices[t][:length])
