"""Gathering the microphones and the playback reference, at 16 kHz, until a hop is full."""

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import HOP, RATE
from robaudio.core.geometry import MOST_MICROPHONES, Microphones
from robaudio.dsp.resampling import Resampler, configure_resampler, resample


class Intake(Struct):
    hop: int
    filled: int
    echo_channel: int  # -1 for none
    is_given: bool  # the program has given a reference
    stereo: bool  # and at some time, one of two channels
    resampler: Resampler
    channel_resampler: Resampler
    given_resampler: Resampler
    microphones: Floats = array(MOST_MICROPHONES, HOP)
    channel: Floats = array(1, HOP)  # the echo channel
    given: Floats = array(2, HOP)  # left and right; a mono reference fills the first


def configure_intake(intake: Intake, rate: int, hop: int, microphones: Microphones) -> None:
    intake.hop = hop
    intake.echo_channel = -1 if microphones.echo_channel is None else microphones.echo_channel
    configure_resampler(intake.resampler, rate, RATE, microphones.channels)
    configure_resampler(intake.channel_resampler, rate, RATE, [intake.echo_channel])
    configure_resampler(intake.given_resampler, rate, RATE, [-1])


@kernel
def gather(intake: Intake, block: Floats, reference: Floats, position: int) -> int:
    """`reference` is as long as the block, or twice that with left and right in turn, or empty."""
    lanes, width = intake.given_resampler, len(reference) // max(len(block), 1)
    if width and not intake.is_given:
        intake.is_given, lanes.clock = True, intake.resampler.clock
    if width == 2:
        intake.stereo, lanes.lanes = True, 2
    if intake.is_given:
        lanes.channels[0], lanes.channels[1] = min(width - 1, 0), width - 1
        source = reference.reshape((len(block), width)) if width else block
        resample(lanes, source, position, intake.given[:], intake.filled, intake.hop)
    if intake.echo_channel >= 0:
        lanes = intake.channel_resampler
        resample(lanes, block, position, intake.channel[:], intake.filled, intake.hop)
    position, intake.filled = resample(
        intake.resampler, block, position, intake.microphones[:], intake.filled, intake.hop
    )
    return position
