"""`robaudio latency`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, SupportsFloat

import typer

from robaudio.cli.live import Buffer, Input
from robaudio.cli.options import Force, with_settings
from robaudio.cli.process import prepare_kernels, usable_cores
from robaudio.cli.terminal import progress_bar, say
from robaudio.core.settings import Settings
from robaudio.files.outputs import check_outputs, check_picture
from robaudio.live.defaults import DEFAULT_BUFFER

if TYPE_CHECKING:
    from robaudio.diagnosis.latency import HopTimes
    from robaudio.diagnosis.latency_trip import RoundTrip

REPORT_VERSION = 1

_LIGHTER = "try --talkers 1, no --low-latency, or --suppressor subtraction"
_SHORTFALLS = {
    "idle": ("", _LIGHTER),
    "with_echo": (" while the robot talks", _LIGHTER),
    "under_load": (" beside busy programs", "allow real-time priority (ulimit -r), or free a core"),
}


@with_settings()
def latency(
    settings: Settings,
    device: Input = None,
    output: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Time the round trip: play a quiet noise to this device."
        ),
    ] = None,
    buffer: Buffer = DEFAULT_BUFFER,
    duration: Annotated[
        float, typer.Option(min=0.5, max=60, metavar="S", help="Of each run that times hops.")
    ] = 5.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the result.")] = None,
    force: Force = False,
) -> None:
    """Measure the delay, and whether this computer keeps up with these settings."""
    check_picture(plot)
    check_outputs([plot] if plot else [], (), force)
    prepare_kernels()
    from robaudio.core.constants import RATE
    from robaudio.diagnosis.latency import busy_program, time_hops
    from robaudio.diagnosis.latency_scene import busiest_scene
    from robaudio.diagnosis.latency_trip import time_round_trip
    from robaudio.live.devices.discovery import Device, find_input, input_format
    from robaudio.pipeline.chain import new_chain

    found = find_input(device) if device or output else Device("", "", None, [RATE, 48000])
    layout = input_format(found, settings)
    quiet, talking = (busiest_scene(*layout, echo) for echo in (False, True))
    with progress_bar() as progress:
        task = progress.add_task("measuring", total=4 if output else 3)
        trip = time_round_trip(device, output, buffer, settings) if output else None
        progress.advance(task, bool(trip))
        runs = {"idle": time_hops(quiet, duration)}
        progress.advance(task)
        runs["with_echo"] = time_hops(talking, duration)
        progress.advance(task)
        with busy_program(usable_cores()):
            runs["under_load"] = time_hops(talking, duration)

    report = build_report(*layout, float(new_chain(*layout).latency), runs, trip)
    print(json.dumps(report) if as_json else table(report))
    if not trip and not as_json:
        say("for the round trip, loop an output to the input and name it with --output")
    if plot:
        from robaudio.diagnosis.latency_plot import plot_latency

        plot_latency(plot, {name: run.costs for name, run in runs.items()}, runs["idle"].hop, trip)


def _milliseconds(**seconds: SupportsFloat) -> dict[str, float]:
    return {f"{name}_ms": round(1000 * float(value), 3) for name, value in seconds.items()}


def build_report(
    settings: Settings,
    rate: int,
    n_channels: int,
    algorithmic: float,
    runs: dict[str, "HopTimes"],
    trip: "RoundTrip | None",
) -> dict[str, Any]:
    import numpy as np

    def figures(run: "HopTimes") -> dict[str, Any]:
        median, p99, worst = np.percentile(run.costs, [50, 99, 100])
        shares = {"load": round(run.load, 4), "adaptation": round(run.adaptation, 4)}
        return _milliseconds(median=median, p99=p99, worst=worst) | shares

    microphones = len(settings.microphones(n_channels).channels)
    round_trip = trip and _milliseconds(total=trip.total, ours=trip.ours, devices=trip.devices)
    return {
        "version": REPORT_VERSION,
        "timed": {"microphones": microphones, "rate": rate, "talkers": settings.talkers},
        **_milliseconds(algorithmic=algorithmic, hop=runs["idle"].hop),
        "compute": {name: figures(run) | {"keeps_up": run.keeps_up} for name, run in runs.items()},
        "keeps_up": all(run.keeps_up for run in runs.values()),
        "round_trip": round_trip,
    }


def _verdict(report: dict[str, Any]) -> str:
    timed = "microphones: {microphones} at {rate} Hz, talkers: {talkers}".format(**report["timed"])
    for name, (when, remedy) in _SHORTFALLS.items():
        if not report["compute"][name]["keeps_up"]:
            return f"this computer does NOT keep up{when} ({timed}): {remedy}"
    return f"this computer keeps up, also with echo and under load ({timed})"


def table(report: dict[str, Any]) -> str:
    lines = [
        f"{'algorithmic delay':20}{report['algorithmic_ms']:8.2f} ms",
        f"{'hop':20}{report['hop_ms']:8.2f} ms",
        "",
        f"{'compute a hop, ms':20}{'median':>8}{'99%':>8}{'worst':>8}{'load':>8}{'adaptation':>12}",
    ]
    row = "  {:18}{median_ms:8.3f}{p99_ms:8.3f}{worst_ms:8.3f}{load:8.1%}{adaptation:12.1%}"
    lines += [row.format(name.replace("_", " "), **run) for name, run in report["compute"].items()]
    if trip := report["round_trip"]:
        lines += [
            "",
            f"{'round trip':20}{trip['total_ms']:8.1f} ms",
            f"{'  robaudio':20}{trip['ours_ms']:8.1f} ms",
            f"{'  devices and air':20}{trip['devices_ms']:8.1f} ms",
        ]
    return "\n".join([*lines, "", _verdict(report)])
