"""All that the chain asks of calibration."""

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Struct
from robaudio.core.geometry import Microphones
from robaudio.core.microphone_report import BOTH, SECOND_ONLY, MicrophoneReport
from robaudio.core.settings import Settings
from robaudio.pipeline.calibration.health import Health, configure_health, equalise, examine
from robaudio.pipeline.calibration.layout import Layout, revise


class Calibration(Struct):
    lanes: int  # microphones that come in, working or not
    lead: int  # the lane of one that works
    reported: int
    health: Health


def configure_calibration(
    calibration: Calibration, layout: Layout, microphones: Microphones, settings: Settings
) -> None:
    calibration.lanes = len(microphones.channels)
    configure_health(calibration.health, calibration.lanes, microphones.spacing)
    layout.places[: calibration.lanes] = microphones.positions
    layout.in_a_line = microphones.in_a_line


@kernel
def calibrate(calibration: Calibration, layout: Layout, spectra: Complexes, learns: bool) -> None:
    """Turn spectra (lanes, bins) into the rows of `layout`, in place.

    It `learns` every 16 ms, unless the frame says nothing of the microphones.
    """
    health = calibration.health
    if learns:
        examine(health, spectra)
    equalise(health, spectra)
    calibration.lead = health.state == SECOND_ONLY
    count = calibration.lanes if health.state == BOTH else 1
    if count != layout.count:
        layout.count = layout.placed = count
        layout.oriented = count > 1
        revise(layout, True)


@kernel
def report_microphones(calibration: Calibration, report: MicrophoneReport) -> bool:
    """Fill in every field of a hop's report; True if users should get events of it."""
    changed = calibration.health.state != calibration.reported
    report.state = calibration.reported = calibration.health.state
    return changed
