"""All that the chain asks about the robot's own voice."""

import math

from robaudio.compiled.arithmetic import SILENCE, TINY_POWER, follow, log, power, scaled, single
from robaudio.compiled.jit import kernel, large_kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, FRAME, RATE
from robaudio.core.echo_report import (
    CANCELLING,
    EARLY,
    NEW_STATE,
    SILENT_CHANNEL,
    UNHEARD,
    EchoReport,
)
from robaudio.core.settings import Settings
from robaudio.dsp.stft import Stft, analyse
from robaudio.pipeline.echo.canceller import Canceller, cancel, configure_canceller
from robaudio.pipeline.echo.choice import Choice, choose_reference, is_channel_silent
from robaudio.pipeline.echo.playback import MIDDLE
from robaudio.pipeline.echo.residual import (
    Residual,
    configure_residual,
    suppress_residual,
)
from robaudio.pipeline.echo.search import ERROR, MICROPHONE
from robaudio.pipeline.echo.supervisor import start_over
from robaudio.pipeline.intake import Intake


class Echo(Struct):
    present: bool
    told_state: int
    told_of_channel: bool
    heard: float  # powers while the robot is alone: at the microphone, and after subtraction
    left: float
    choice: Choice
    canceller: Canceller
    residual: Residual
    recent: Floats = array(FRAME)
    spectrum: Complexes = array(BINS + 1)  # of the canceller's estimate
    power: Floats = array(BINS)


def configure_echo(
    echo: Echo, hop: int, microphones: int, settings: Settings, start_odds: float
) -> None:
    """`start_odds` are the log odds above which speech starts (see `activity`)."""
    configure_canceller(echo.canceller, hop, microphones)
    configure_residual(echo.residual, hop, settings, start_odds)
    echo.told_state = CANCELLING


@large_kernel
def cancel_echo(echo: Echo, intake: Intake, stft: Stft, lead: int) -> None:
    """Take the echo out of the intake's full hop, in place. `lead` is a microphone that works."""
    if not intake.is_given and intake.echo_channel < 0:
        return
    choice, supervisor = echo.choice, echo.canceller.supervisor
    if choose_reference(choice, intake, supervisor.state >= UNHEARD):
        start_over(supervisor, echo.canceller.search)
    cancel(echo.canceller, intake.microphones[:], choice.reference[:], lead)
    if not echo.present and (echo.canceller.ringing == 0 or not supervisor.found):
        return
    analyse(stft, choice.reference[MIDDLE], echo.recent[:], echo.spectrum[:])
    total = 0.0
    for k in range(BINS):
        echo.power[k] = power(echo.spectrum[k]) if power(echo.spectrum[k]) > TINY_POWER else 0.0
        total += echo.power[k]
    echo.present = total > SILENCE


@large_kernel
def suppress_echo(
    echo: Echo,
    floor: Floats,
    beam: Complexes,
    speech: Complexes,
    probability: float,
    in_speech: bool,
    tick: bool,
) -> float:
    """Turn down what is left of the echo in everyone's `speech`; return the new probability."""
    search = echo.canceller.search
    if tick and echo.residual.drowns and search.estimate_is_loud and not in_speech:
        echo.heard = follow(echo.heard, search.powers[MICROPHONE], 0.02)
        echo.left = follow(echo.left, search.powers[ERROR], 0.02)
    frame = echo.power[:], floor, beam, speech
    return suppress_residual(echo.residual, echo.canceller, *frame, probability, in_speech, tick)


@kernel
def suppress_echo_again(echo: Echo, speech: Complexes, probability: float, anyones: float) -> float:
    """The same for one talker, afterwards. `anyones` is what `suppress_echo` returned."""
    if not echo.residual.active:
        return probability
    for k in range(BINS):
        speech[k] = scaled(speech[k], echo.residual.gains[k])
    return min(probability, anyones)


@kernel
def report_echo(echo: Echo, report: EchoReport) -> bool:
    """True if there is news: a fault, or its end."""
    supervisor = echo.canceller.supervisor
    report.state, report.news = supervisor.state, 0
    measured = supervisor.found or supervisor.state >= EARLY
    report.delay = supervisor.lag / single(RATE) if measured else math.nan
    subtracts = supervisor.found and echo.left > 0
    report.removed = 4.343 * log(echo.heard / echo.left) if subtracts else math.nan
    if report.state >= CANCELLING and report.state != echo.told_state:
        echo.told_state, report.news = report.state, NEW_STATE
    if is_channel_silent(echo.choice) and not echo.told_of_channel:
        echo.told_of_channel, report.news = True, report.news | SILENT_CHANNEL
    return report.news != 0
