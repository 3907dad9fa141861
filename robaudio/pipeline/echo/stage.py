"""All that the chain asks about the robot's own voice."""

from robaudio.compiled.arithmetic import SILENCE, power, scaled
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS, FRAME
from robaudio.core.settings import Settings
from robaudio.dsp.stft import Stft, analyse
from robaudio.pipeline.echo.canceller import Canceller, cancel, configure_canceller
from robaudio.pipeline.echo.residual import (
    Residual,
    configure_residual,
    discount_echo,
    suppress_residual,
)
from robaudio.pipeline.intake import Intake


class Echo(Struct):
    present: bool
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
    configure_residual(echo.residual, hop, settings.suppressor == "learned")


@kernel
def cancel_echo(echo: Echo, intake: Intake, stft: Stft, lead: int) -> None:
    """Take the echo out of the intake's full hop, in place. `lead` is a microphone that works."""
    if not intake.hears_reference:
        return
    cancel(echo.canceller, intake.microphones[:], intake.reference[0], lead)
    analyse(stft, intake.reference[0], echo.recent[:], echo.spectrum[:])
    total = 0.0
    for k in range(BINS):
        echo.power[k] = power(echo.spectrum[k])
        total += echo.power[k]
    echo.present = total > SILENCE


@kernel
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
    frame = echo.spectrum[:], floor, beam, speech
    suppress_residual(echo.residual, echo.canceller, *frame, in_speech, tick)
    return discount_echo(echo.residual, probability)


@kernel
def suppress_echo_again(echo: Echo, speech: Complexes, probability: float, anyones: float) -> float:
    """The same for one talker, afterwards. `anyones` is what `suppress_echo` returned."""
    if not echo.residual.active:
        return probability
    for k in range(BINS):
        speech[k] = scaled(speech[k], echo.residual.gains[k])
    return min(probability, anyones)
