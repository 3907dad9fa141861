"""All that the chain asks of calibration."""

from robaudio.compiled.arithmetic import follow, log, power
from robaudio.compiled.jit import kernel
from robaudio.compiled.memory import copy_struct
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.core.geometry import MOST_MICROPHONES, Microphones
from robaudio.core.microphone_report import (
    ASSUMED,
    COPY,
    DEAD,
    GIVEN,
    NEW_HEALTH,
    MicrophoneReport,
    microphone_events,
)
from robaudio.core.settings import Settings
from robaudio.pipeline.calibration.health import (
    BOTH,
    FIRST_ONLY,
    IDENTICAL,
    SECOND_ONLY,
    Health,
    configure_health,
    equalise,
    examine,
)
from robaudio.pipeline.calibration.layout import Layout, revise

_KEPT_NEWS = 16


class Calibration(Struct):
    lanes: int  # microphones that come in, working or not
    lead: int  # the lane of one that works
    state: int
    powers: Floats = array(MOST_MICROPHONES)
    report: MicrophoneReport  # the latest
    reported: int  # how many reports had news
    with_news: list[MicrophoneReport] = array(_KEPT_NEWS)  # the last of those, in a ring
    health: Health


def configure_calibration(
    calibration: Calibration, layout: Layout, microphones: Microphones, settings: Settings
) -> None:
    report, lanes = calibration.report, len(microphones.channels)
    calibration.lanes = report.count = lanes
    report.channels[:lanes], report.pair[:] = microphones.channels, microphones.channels[:2]
    report.spacing = microphones.spacing
    report.spacing_source = GIVEN if settings.spacing or settings.array else ASSUMED
    configure_health(calibration.health, calibration.lanes, microphones.spacing)
    layout.places[: calibration.lanes] = microphones.positions
    layout.in_a_line = microphones.in_a_line


def messages_since(calibration: Calibration, reported: int) -> tuple[list[str], int]:
    """For a thread that reads no hops: the messages since `reported`, and the new count."""
    now = int(calibration.reported)
    reports = (calibration.with_news[n % _KEPT_NEWS] for n in range(reported, now)[-_KEPT_NEWS:])
    return [event["message"] for report in reports for event in microphone_events(report)], now


@kernel
def calibrate(calibration: Calibration, layout: Layout, spectra: Complexes, learns: bool) -> None:
    """Turn spectra (lanes, bins) into the rows of `layout`, in place.

    It `learns` every 16 ms, unless the frame says nothing of the microphones.
    """
    health = calibration.health
    if learns:
        for m in range(calibration.lanes):
            total = 1e-12
            for k in range(BINS):
                total += power(spectra[m, k]) / 65536.0
            calibration.powers[m] = follow(calibration.powers[m], total, 0.16)
            calibration.report.levels[m] = 4.343 * log(calibration.powers[m])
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
    latest, state = calibration.report, calibration.health.state
    latest.news, calibration.state = NEW_HEALTH * (state != calibration.state), state
    latest.health[0] = DEAD * (state == SECOND_ONLY)
    latest.health[1] = DEAD * (state == FIRST_ONLY) + COPY * (state == IDENTICAL)
    copy_struct(latest, report)
    if report.news:
        copy_struct(report, calibration.with_news[calibration.reported % _KEPT_NEWS])
        calibration.reported += 1
    return report.news != 0
