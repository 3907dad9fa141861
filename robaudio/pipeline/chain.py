"""The hop loop: the kernels that arrays, files and live audio all run.

`push` gathers input until a hop is full, `step` turns it into a `Hop`, and `adapt` runs the ICA
iteration that `step` posts four times a second. None allocates, takes the GIL or waits.
"""

import math
from collections.abc import Mapping

import numpy as np

from robaudio.compiled.arithmetic import TINY_POWER, power, scaled
from robaudio.compiled.atomics import load_acquire, store_shared
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array, pointer_cast
from robaudio.core.chunks import BOTH, MICROPHONES_CHANGED, SECOND_ONLY, Hop
from robaudio.core.constants import BINS, FRAME, HOP, LOW_LATENCY_HOP, RATE
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.core.limits import check_rate
from robaudio.core.settings import Settings
from robaudio.dsp.resampling import Resampler, configure_resampler, resample
from robaudio.dsp.stft import Stft, analyse, configure_stft, synthesise
from robaudio.pipeline import ica as online
from robaudio.pipeline.activity import Activity, configure_activity, detect
from robaudio.pipeline.beams.pair import Beam, aim, configure_beam, form, learn_noise
from robaudio.pipeline.calibration.health import (
    Health,
    configure_health,
    equalise,
    examine,
)
from robaudio.pipeline.echo.canceller import Canceller, cancel, configure_canceller
from robaudio.pipeline.echo.residual import (
    Residual,
    configure_residual,
    discount_echo,
    ignore_echo,
    suppress_residual,
)
from robaudio.pipeline.gain import Gain, amplify, configure_gain
from robaudio.pipeline.ica import Ica, configure_ica, estimate_noise, remember
from robaudio.pipeline.suppression.features import Conditions, Features, compute_features
from robaudio.pipeline.suppression.floor import Floor, track_floor
from robaudio.pipeline.suppression.network import Network, apply_filter, infer
from robaudio.pipeline.suppression.subtraction import Subtraction, subtract, update_noise
from robaudio.pipeline.suppression.weights import install_weights, load_weights
from robaudio.pipeline.tracking.bearing import Bearing, configure_bearing, track

# A recogniser prefers left-over noise to damaged speech: its share of the beam is mixed back.
_BEAM_KEPT = {"learned": 0.33, "subtraction": 0.35, "none": 0.0}
_CANCELLED_SHARE = 0.8  # of the predictable noise, which is first taken out of that beam
_UNSTEERED = 1 << 62
_SILENCE = 1e-16  # a frame's summed power, below which it is digital silence


class Chain(Struct):
    hop: int
    latency: np.float64  # seconds
    learned: bool
    passes_through: bool
    beam_kept: float
    mounting: float
    steered: int  # millidegrees in the robot's frame, or _UNSTEERED; written by any thread

    resampler: Resampler
    reference_resampler: Resampler
    echo_channel: int  # -1 for none
    hears_reference: bool
    filled: int
    steps: int
    heard_steps: int  # those that were not digital silence
    incoming: Floats = array(MOST_MICROPHONES, HOP)
    reference: Floats = array(1, HOP)

    stft: Stft
    recent: Floats = array(MOST_MICROPHONES, FRAME)
    spectra: Complexes = array(MOST_MICROPHONES, BINS + 1)
    recent_untouched: Floats = array(FRAME)  # the first microphone, when it passes through
    untouched: Complexes = array(BINS + 1)
    canceller: Canceller
    residual: Residual
    recent_echo: Floats = array(FRAME)
    echo_spectrum: Complexes = array(BINS + 1)
    echo_power: Floats = array(BINS)
    health: Health
    reported_health: int
    beam: Beam
    floor: Floor
    subtraction: Subtraction
    conditions: Conditions
    features: Features
    network: Network
    speech: Complexes = array(BINS + 1)
    noise: Complexes = array(BINS + 1)
    speech_share: Floats = array(BINS)
    overlaps: Floats = array(2, HOP)
    activity: Activity
    gain: Gain
    bearing: Bearing
    ica: Ica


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
    microphones, chain = settings.microphones(n_channels), Chain()
    rate, spacing = check_rate(rate), microphones.spacing
    chain.hop = hop_of(settings)
    chain.learned = settings.suppressor == "learned"
    chain.passes_through = settings.suppressor == "none"
    chain.beam_kept = _BEAM_KEPT[settings.suppressor] if settings.mode == "asr" else 0.0
    chain.mounting = microphones.mounting
    chain.steered = _millidegrees(settings.direction)
    chain.echo_channel = -1 if microphones.echo_channel is None else microphones.echo_channel
    chain.conditions.low_latency = settings.low_latency
    chain.conditions.log_spacing = math.log(np.clip(spacing, 0.012, 0.1) / 0.035)

    configure_resampler(chain.resampler, rate, RATE, microphones.channels)
    configure_resampler(chain.reference_resampler, rate, RATE, [-1])
    chain.latency = np.float64((2 * chain.hop - 1) / RATE + chain.resampler.look_ahead / rate)
    configure_stft(chain.stft, chain.hop, remove_dc=not chain.passes_through)
    configure_canceller(chain.canceller, chain.hop, len(microphones.channels))
    configure_residual(chain.residual, chain.hop, chain.learned)
    configure_health(chain.health, len(microphones.channels), spacing)
    configure_beam(chain.beam, spacing)
    configure_ica(chain.ica, settings.solver, chain.beam.coherence)
    configure_bearing(chain.bearing, microphones, chain.learned)
    configure_activity(chain.activity, chain.hop, settings.pause)
    default_gain = "auto" if live else 0.0
    configure_gain(chain.gain, default_gain if settings.gain is None else settings.gain)
    if chain.learned:
        install_weights(chain.network, weights or load_weights(settings.weights))
    return chain


def steer(chain: Chain, azimuth: float | None) -> None:
    """Listen toward an azimuth in the robot's frame, or resume tracking for None; any thread."""
    store_shared(chain, "steered", _millidegrees(azimuth))


def _millidegrees(azimuth: float | None) -> int:
    return _UNSTEERED if azimuth is None else round(1000 * azimuth)


@kernel
def hop_is_ready(chain: Chain) -> bool:
    return chain.filled == chain.hop


@kernel
def push(chain: Chain, block: Floats, reference: Floats, position: int) -> int:
    """Take block (samples, channels) from `position` until a hop is full; return the new position.

    `reference` is what the loudspeaker played meanwhile, as long as the block, or empty.
    """
    lane, given = chain.reference_resampler, len(reference) > 0
    if (given or chain.echo_channel >= 0) and not chain.hears_reference:
        chain.hears_reference, lane.clock = True, chain.resampler.clock
    if chain.hears_reference:
        lane.channels[0] = 0 if given else chain.echo_channel
        source = reference.reshape((len(reference), 1)) if given else block
        resample(lane, source, position, chain.reference[:], chain.filled, chain.hop)
    position, chain.filled = resample(
        chain.resampler, block, position, chain.incoming[:], chain.filled, chain.hop
    )
    return position


@inline
def _analyse(chain: Chain) -> bool:
    """Transform the full hop; False if the frame is digital silence."""
    if chain.passes_through:
        analyse(chain.stft, chain.incoming[0], chain.recent_untouched[:], chain.untouched[:])
    if chain.hears_reference:
        lead = np.int64(chain.health.state == SECOND_ONLY)
        cancel(chain.canceller, chain.incoming[:], chain.reference[0], lead)  # type: ignore[arg-type]
        analyse(chain.stft, chain.reference[0], chain.recent_echo[:], chain.echo_spectrum[:])
        total = 0.0
        for k in range(BINS):
            chain.echo_power[k] = power(chain.echo_spectrum[k])
            total += chain.echo_power[k]
        chain.conditions.echo_present = total > _SILENCE
    for m in range(chain.health.microphones):
        analyse(chain.stft, chain.incoming[m], chain.recent[m], chain.spectra[m])
    total = 0.0
    for k in range(BINS):
        total += power(chain.spectra[0, k]) + power(chain.spectra[1, k])
    return total > _SILENCE


@inline
def _enhance(chain: Chain) -> float:
    """Fill `chain.speech` and `chain.noise`, and return the probability of speech."""
    # Whatever the hop, statistics move once in 16 ms: on a tick.
    phase = chain.heard_steps % (HOP // chain.hop)
    chain.heard_steps += 1
    tick, spectra, beam, ica = phase == 0, chain.spectra[:], chain.beam, chain.ica
    if tick and not chain.residual.drowns:  # what is left of an echo says nothing of microphones
        examine(chain.health, spectra)
    equalise(chain.health, spectra)
    steered, conditions = load_acquire(chain, "steered"), chain.conditions
    paired = conditions.paired = chain.health.state == BOTH
    conditions.steered = paired and steered != _UNSTEERED
    conditions.confidence = chain.bearing.confidence
    azimuth = chain.bearing.azimuth
    if conditions.steered:
        azimuth = np.float32(steered / 1000) - chain.mounting  # type: ignore[assignment]
    aim(beam, azimuth if paired else 0.0)
    form(beam, spectra)
    if tick and paired:
        remember(ica, spectra, beam)
    estimate_noise(ica, spectra, paired)
    if tick:
        track_floor(chain.floor, beam.toward[:])

    if chain.learned:
        compute_features(
            chain.features, beam, ica, chain.floor, chain.echo_power[:], conditions, tick
        )
        probability = infer(chain.network, chain.features.inputs[:], phase)
        apply_filter(chain.network, beam, ica.projected_noise[:], chain.speech[:])
    else:
        if tick:
            update_noise(chain.subtraction, chain.floor, ica.noise[:], paired)
        probability = subtract(chain.subtraction, beam.toward[:], chain.speech[:])
    frame = chain.echo_spectrum[:], chain.floor.power[:], beam.toward[:], chain.speech[:]
    suppress_residual(chain.residual, chain.canceller, *frame, chain.activity.in_speech, tick)
    probability = discount_echo(chain.residual, probability)

    if tick and paired:
        for k in range(BINS):
            share = power(chain.speech[k]) / (power(beam.toward[k]) + TINY_POWER)
            chain.speech_share[k] = share if share < 1.0 else 1.0
        learn_noise(beam, spectra, chain.speech_share[:])
        if chain.residual.drowns and chain.health.microphones > 2:  # echo beyond the pair
            ignore_echo(chain.residual, chain.speech_share[:])
        track(chain.bearing, spectra, chain.speech_share[:], probability)
    for k in range(BINS):
        removed = beam.toward[k] - chain.speech[k]
        chain.noise[k] = ica.projected_noise[k] if paired else removed
        removed -= scaled(beam.null_weight[k] * beam.null[k], _CANCELLED_SHARE)
        chain.speech[k] += scaled(removed, chain.beam_kept * chain.residual.gains[k])
    return probability


@inline
def _report(chain: Chain, hop: Hop, probability: float) -> None:
    hop.index = chain.steps - 2
    hop.speech_probability = probability
    hop.events = detect(chain.activity, probability)
    hop.in_speech = chain.activity.in_speech
    hop.microphones = chain.health.state
    if hop.microphones != chain.reported_health:
        chain.reported_health = hop.microphones
        hop.events |= MICROPHONES_CHANGED
    located = chain.activity.voiced and hop.microphones == BOTH and chain.bearing.weight > 0
    azimuth = (chain.bearing.azimuth + chain.mounting + 180.0) % 360.0 - 180.0
    hop.azimuth = azimuth if located else math.nan
    hop.confidence = chain.bearing.confidence if located else 0.0
    speaking = hop.in_speech and probability > 0.5
    amplify(chain.gain, hop.speech[: chain.hop], hop.noise[: chain.hop], speaking)
    hop.gain_db = chain.gain.decibels


@kernel
def step(chain: Chain, hop: Hop) -> bool:
    """Process the full hop into `hop`. False for the first, which is the leading delay."""
    chain.filled = 0
    chain.steps += 1
    heard = _analyse(chain)
    if chain.passes_through:
        synthesise(chain.stft, chain.untouched[:], chain.overlaps[0], hop.speech[:])
    probability = 0.0
    if heard:
        probability = _enhance(chain)
    else:  # nothing to learn from, so every statistic waits as it is
        for k in range(BINS):
            chain.speech[k] = chain.noise[k] = 0.0
    if not chain.passes_through:
        synthesise(chain.stft, chain.speech[:], chain.overlaps[0], hop.speech[:])
    synthesise(chain.stft, chain.noise[:], chain.overlaps[1], hop.noise[:])
    if chain.steps > 1:
        _report(chain, hop, probability)
    return chain.steps > 1


@kernel
def adapt(chain: Chain) -> bool:
    """Run the ICA iteration if one is posted. Safe beside `step` on another thread."""
    return online.adapt(chain.ica)
