"""The hop loop: the kernels that arrays, files, live audio and training all run.

`push` gathers input until a hop is full, `step` turns it into a `Hop`, and `adapt` runs the fits
that `step` posts four times a second. None allocates, takes the GIL or waits.
"""

from collections.abc import Mapping

import numpy as np

from robaudio.compiled.arithmetic import SILENCE, power, single
from robaudio.compiled.atomics import load_acquire
from robaudio.compiled.jit import inline, kernel, large_kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Floats, Struct, array, pointer_cast
from robaudio.core.chunks import ECHO_NEWS, MICROPHONES_CHANGED, Hop
from robaudio.core.constants import BINS, FRAME, HOP, LOW_LATENCY_HOP, MOST_TALKERS, RATE
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.core.limits import check_rate
from robaudio.core.settings import Settings
from robaudio.dsp.stft import Stft, analyse, configure_stft
from robaudio.pipeline.activity import ActivityRule, start_odds_for
from robaudio.pipeline.beams.mvdr import doubt_beams
from robaudio.pipeline.calibration.stage import (
    Calibration,
    calibrate,
    configure_calibration,
    report_microphones,
)
from robaudio.pipeline.calibration.survey import adapt_survey
from robaudio.pipeline.dereverberation import (
    Dereverberation,
    adapt_dereverberation,
    dereverberate,
    learn_reverberation,
    restart_dereverberation,
)
from robaudio.pipeline.echo.stage import cancel_echo, configure_echo, report_echo, suppress_echo
from robaudio.pipeline.full_band import (
    FullBand,
    configure_full_band,
    gather_full_band,
    sound_full_band,
)
from robaudio.pipeline.gain import configure_gain
from robaudio.pipeline.ica import adapt_ica, configure_ica, remember
from robaudio.pipeline.intake import Intake, configure_intake, gather
from robaudio.pipeline.output import (
    Output,
    keep_untouched,
    mix,
    report_speech,
    report_talkers,
    report_unprocessed,
    sound,
)
from robaudio.pipeline.slot import Common, Slot, conclude, fall_silent, suppress
from robaudio.pipeline.suppression.weights import USUAL_START_ODDS, install_weights, load_weights
from robaudio.pipeline.talkers import NOBODY, Talkers, cast_roles, detect_talkers, dismiss, separate
from robaudio.pipeline.tracking.attention import UNIT, Attention, ignore, steer
from robaudio.pipeline.tracking.tracker import Tracker, face, follow_talkers, place_tracker
from robaudio.pipeline.watch import Watch, report_watch, watch_attention, watch_input

_BEAM_KEPT = {"learned": 0.25, "subtraction": 0.35, "none": 0.0}  # in `asr` mode
_STALE_TURN = 30.0  # degrees of the array's own turning that void what the beams have learnt


class Chain(Struct):
    hop: int
    latency: np.float64  # seconds
    mounting: float
    steps: int
    heard_steps: int  # those that were not digital silence
    revision: int  # of the layout that the stages know
    rule: ActivityRule
    attention: Attention
    watch: Watch

    intake: Intake
    stft: Stft
    recent: Floats = array(MOST_MICROPHONES, FRAME)
    calibration: Calibration
    dereverberation: Dereverberation
    common: Common
    everyone: Slot
    tracker: Tracker
    talkers: Talkers
    output: Output
    full_band: FullBand


chain_at = pointer_cast(Chain)


def hop_of(settings: Settings) -> int:
    return LOW_LATENCY_HOP if settings.low_latency else HOP


def new_chain(
    settings: Settings,
    rate: int,
    n_channels: int,
    live: bool = False,
    weights: Mapping[str, Floats] | None = None,
) -> Chain:
    """A chain for blocks of `n_channels` at `rate`.

    `live` only chooses the default gain. `weights` take the place of the settings' file.
    """
    microphones, rate, chain = settings.microphones(n_channels), check_rate(rate), Chain()
    common, rule, hop = chain.common, chain.rule, hop_of(settings)
    common.learned, common.low_latency = settings.suppressor == "learned", settings.low_latency
    common.beam_kept = _BEAM_KEPT[settings.suppressor] if settings.mode == "asr" else 0.0
    fitted_odds = USUAL_START_ODDS
    if common.learned:
        weights = weights or load_weights(settings.weights)
        install_weights(common.network, weights)
        fitted_odds = float(weights.get("start_odds", USUAL_START_ODDS))
    chain.hop, chain.mounting = hop, microphones.mounting
    rule.hop, rule.pause = hop, round(settings.pause * RATE)
    rule.start_odds = start_odds_for(fitted_odds, settings.sensitivity)
    chain.output.passes_through = settings.suppressor == "none"
    chain.tracker.haste = 1.0 if common.learned else 0.15  # subtraction lets much more noise vote
    chain.talkers.most, chain.talkers.steered = settings.talkers, NOBODY
    steer(chain.attention, settings.direction, settings.width)
    ignore(chain.attention, settings.ignore)

    configure_intake(chain.intake, rate, hop, microphones)
    chain.latency = np.float64((2 * hop - 1) / RATE + chain.intake.resampler.look_ahead / rate)
    configure_stft(chain.stft, hop, remove_dc=not chain.output.passes_through)
    configure_echo(common.echo, hop, len(microphones.channels), settings, rule.start_odds)
    configure_calibration(chain.calibration, common.layout, microphones, settings)
    configure_ica(common.ica, settings.solver, microphones.spacing, common.learned)
    if settings.output_rate != RATE:
        configure_full_band(chain.full_band, rate, hop)
    default_gain = "auto" if live else 0.0
    configure_gain(chain.output.gain, default_gain if settings.gain is None else settings.gain)
    return chain


@kernel
def hop_is_ready(chain: Chain) -> bool:
    return chain.intake.filled == chain.hop


@large_kernel
def push(chain: Chain, block: Floats, reference: Floats, position: int) -> int:
    """Take block (samples, channels) from `position` until a hop is full; return the new position.

    `reference` is what the loudspeaker played meanwhile, as `gather` takes it.
    """
    end = gather(chain.intake, block, reference, position)
    channel = chain.intake.resampler.channels[chain.calibration.lead]
    gather_full_band(chain.full_band, block[:end], position, channel)
    return end


@inline
def _transform(chain: Chain) -> bool:
    """False if the frame is digital silence."""
    spectra, total = chain.common.spectra, 0.0
    for m in range(chain.calibration.lanes):
        analyse(chain.stft, chain.intake.microphones[m], chain.recent[m], spectra[m])
        for k in range(BINS):
            total += power(spectra[m, k])
    return total > SILENCE


@inline
def _follow_array(chain: Chain) -> None:
    """Take up a change of the microphones in use, of their places, or of the heading."""
    layout, slots = chain.common.layout, chain.talkers.slots
    turned = face(
        chain.tracker, chain.mounting + UNIT * single(load_acquire(chain.attention, "heading"))
    )
    other_signals = layout.selection != chain.dereverberation.selection
    for t in range(MOST_TALKERS + 1):
        if t == MOST_TALKERS or chain.talkers.roles[t].separated:
            beams = (chain.everyone if t == MOST_TALKERS else slots[t]).beams
            if other_signals:
                zero(beams)
            elif turned > 0:
                doubt_beams(beams.mvdr, max(0.0, 1.0 - turned / _STALE_TURN) ** 4)
    if other_signals:
        restart_dereverberation(chain.dereverberation, layout.count, layout.selection)
    if layout.revision != chain.revision and layout.count > 1:
        place_tracker(chain.tracker, layout, chain.everyone.beams.mvdr)
    chain.revision = layout.revision


@inline
def _hear_everyone(chain: Chain, tick: bool) -> None:
    common, slot, loudest = chain.common, chain.everyone, chain.tracker.loudest
    suppress(slot, common, loudest.azimuth, loudest.confidence)  # the last hop's direction
    frame = slot.floor.power[:], slot.beams.pair.toward[:], slot.speech[:]
    in_speech = chain.output.activity.in_speech  # also the last hop's
    slot.probability = suppress_echo(common.echo, *frame, slot.probability, in_speech, tick)


@inline
def _learn_from_everyone(chain: Chain) -> None:
    layout, spectra, slot = chain.common.layout, chain.common.spectra[:], chain.everyone
    learn_reverberation(chain.dereverberation, slot.speech[:])
    if layout.count > 1:
        share = slot.speech_share[:]
        remember(chain.common.ica, spectra, share, slot.beams.pair.steering[1], layout.coherence[:])
        follow_talkers(chain.tracker, layout, slot.beams.mvdr, spectra, share, slot.probability)


@inline
def _enhance(chain: Chain) -> None:
    common, everyone = chain.common, chain.everyone
    common.phase = chain.heard_steps % (HOP // chain.hop)
    chain.heard_steps += 1
    tick = common.phase == 0
    # What is left of an echo says nothing of the microphones.
    calibrate(
        chain.calibration,
        common.layout,
        common.spectra[:],
        tick and not common.echo.residual.drowns,
    )
    if tick:
        _follow_array(chain)
    dereverberate(chain.dereverberation, common.spectra[:], common.phase)
    _hear_everyone(chain, tick)
    if tick:  # by the last tick's tracks
        cast_roles(chain.talkers, chain.tracker, chain.attention, common, everyone)
    separate(chain.talkers, chain.tracker, common, everyone)
    conclude(everyone, common)
    if tick:
        _learn_from_everyone(chain)


@inline
def _report(chain: Chain, hop: Hop) -> None:
    talkers, anyones = chain.talkers, chain.everyone.probability
    detect_talkers(talkers, chain.tracker, chain.attention, chain.rule, anyones)
    report_talkers(talkers, chain.tracker, chain.common.layout.oriented, chain.hop, hop)
    hop.robot_speaks = chain.common.echo.canceller.sounds or chain.common.echo.residual.drowns
    report_speech(chain.output, talkers, chain.rule, anyones, hop)
    hop.events |= MICROPHONES_CHANGED * report_microphones(chain.calibration, hop.microphones)
    hop.events |= ECHO_NEWS * report_echo(chain.common.echo, hop.echo)
    report_watch(chain.watch, hop)
    hop.index = chain.steps - 2


@large_kernel
def step(chain: Chain, hop: Hop) -> bool:
    """Process the full hop into `hop`. False for the first, which is the leading delay."""
    chain.intake.filled = 0
    chain.steps += 1
    watch_input(chain.watch, chain.intake.microphones[:], chain.calibration.lanes, chain.hop)
    report_unprocessed(chain.output, chain.intake.microphones[chain.calibration.lead], hop)
    keep_untouched(chain.output, chain.stft, chain.intake.microphones[0])
    cancel_echo(chain.common.echo, chain.intake, chain.stft, chain.calibration.lead)
    heard = _transform(chain)
    if heard:
        _enhance(chain)
        can_aim = chain.common.layout.oriented and not chain.output.passes_through
        watch_attention(chain.watch, chain.attention, chain.tracker, can_aim, chain.heard_steps)
    else:
        fall_silent(chain.everyone)
        for t in range(MOST_TALKERS):
            fall_silent(chain.talkers.slots[t])
    mix(chain.output, chain.common, chain.everyone, chain.talkers, heard)
    hop.in_speech = False
    if chain.steps > 1:
        _report(chain, hop)
    sound(chain.output, chain.stft, chain.everyone, chain.talkers, hop)
    if chain.full_band.enabled:
        sound_full_band(chain.full_band, chain.output, chain.everyone, chain.talkers)
    dismiss(chain.talkers, chain.tracker)
    return chain.steps > 1


@large_kernel
def adapt(chain: Chain) -> bool:
    """Run the fits that are posted; False if none is. Safe beside `step` on another thread."""
    surveyed = adapt_survey(chain.calibration.survey)
    return surveyed | adapt_dereverberation(chain.dereverberation) | adapt_ica(chain.common.ica)
