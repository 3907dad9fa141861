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
    hears_reference: bool
    resampler: Resampler
    reference_resampler: Resampler
    microphones: Floats = array(MOST_MICROPHONES, HOP)
    reference: Floats = array(1, HOP)


def configure_intake(intake: Intake, rate: int, hop: int, microphones: Microphones) -> None:
    intake.hop = hop
    intake.echo_channel = -1 if microphones.echo_channel is None else microphones.echo_channel
    configure_resampler(intake.resampler, rate, RATE, microphones.channels)
    configure_resampler(intake.reference_resampler, rate, RATE, [-1])


@kernel
def gather(intake: Intake, block: Floats, reference: Floats, position: int) -> int:
    lane, given = intake.reference_resampler, len(reference) > 0
    if (given or intake.echo_channel >= 0) and not intake.hears_reference:
        intake.hears_reference, lane.clock = True, intake.resampler.clock
    if intake.hears_reference:
        lane.channels[0] = 0 if given else intake.echo_channel
        source = reference.reshape((len(reference), 1)) if given else block
        resample(lane, source, position, intake.reference[:], intake.filled, intake.hop)
    position, intake.filled = resample(
        intake.resampler, block, position, intake.microphones[:], intake.filled, intake.hop
    )
    return position
