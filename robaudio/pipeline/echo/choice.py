"""Which reference to cancel with: the device's echo channel, or the audio that the program gives.

Whichever carries the sound. If both do, the channel: it shares the microphones' clock, and holds
what other programs play too.
"""

from robaudio.compiled.arithmetic import follow, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.constants import HOP, RATE
from robaudio.pipeline.echo.blocks import clear, copy
from robaudio.pipeline.echo.playback import MIDDLE, SIDE
from robaudio.pipeline.echo.supervisor import AUDIBLE
from robaudio.pipeline.intake import Intake

_FAINT = 1e-3  # of the given audio's recent power: a channel that is quieter does not carry it
_PATIENCE = RATE // 2  # samples of given sound, within which the channel must sound too
_RECENT = 2 * RATE


class Choice(Struct):
    uses_channel: bool
    channel_has_sounded: bool
    patience: int  # 0 until the channel has sounded along with given audio
    channel_failed: bool  # while audio was given, it was found to be useless
    given_power: float  # fading
    given_for: int  # samples for which given audio still counts as recent
    unanswered: int  # samples of given sound since the channel last sounded
    reference: Floats = array(2, HOP)  # the chosen one's middle and side


@kernel
def _power(samples: Floats) -> float:
    total = 0.0
    for n in range(len(samples)):
        total += samples[n] * samples[n]
    return total / single(len(samples))


@kernel
def _prefers_channel(choice: Choice, intake: Intake, useless: bool) -> bool:
    hop = intake.hop
    given = max(_power(intake.given[0][:hop]), _power(intake.given[1][:hop]))
    choice.given_power = max(follow(choice.given_power, 0.0, single(hop) / single(RATE)), given)
    choice.given_for = _RECENT if given > AUDIBLE else max(choice.given_for - hop, 0)
    choice.unanswered += hop * (given > max(AUDIBLE, 0.03 * choice.given_power))
    choice.channel_failed |= choice.uses_channel and useless and choice.given_for > 0
    if choice.channel_failed and choice.given_for > 0:
        return False
    if _power(intake.channel[0][:hop]) > max(AUDIBLE, _FAINT * choice.given_power):
        choice.channel_has_sounded, choice.unanswered = True, 0
        choice.patience = _PATIENCE if choice.given_for else choice.patience
    if choice.channel_has_sounded:
        return choice.unanswered <= choice.patience
    return choice.given_power == 0 and choice.unanswered == 0


@kernel
def choose_reference(choice: Choice, intake: Intake, useless: bool) -> bool:
    """Fill `reference`; True if it is the other one now. The last one may have been `useless`."""
    before = choice.uses_channel
    choice.uses_channel = intake.echo_channel >= 0 and (
        not intake.is_given or _prefers_channel(choice, intake, useless)
    )
    middle, side = choice.reference[MIDDLE], choice.reference[SIDE]
    if intake.stereo and not choice.uses_channel:
        for n in range(HOP):
            left, right = intake.given[0, n], intake.given[1, n]
            middle[n], side[n] = 0.5 * (left + right), 0.5 * (left - right)
    else:
        copy(intake.channel[0] if choice.uses_channel else intake.given[0], middle)
        clear(side)
    return choice.uses_channel != before


@kernel
def is_channel_silent(choice: Choice) -> bool:
    """Whether there is an echo channel that does not carry the given audio."""
    return choice.unanswered > _PATIENCE
