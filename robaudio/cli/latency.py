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
    from robaudio.compiled.structs import Floats
    from robaudio.diagnosis.latency import RoundTrip

REPORT_VERSION = 1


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
    """Measure the delay: the algorithm's, each hop's computing, and a device loop's round trip."""
    check_picture(plot)
    if device and not output:
        raise ValueError("the round trip plays a probe: name the device for it with --output")
    check_outputs([plot] if plot else [], (), force)
    prepare_kernels()
    from robaudio.core.constants import RATE
    from robaudio.diagnosis.latency import busy_program, time_hops, time_round_trip
    from robaudio.live.devices.discovery import Device, input_format
    from robaudio.live.realtime.offline import OfflineEngine

    _, rate, n_channels = input_format(Device("", "", None, [RATE]), settings)
    idle, loaded = (OfflineEngine(settings, rate, n_channels) for _ in range(2))
    with progress_bar() as progress:
        task = progress.add_task("measuring", total=3 if output else 2)
        trip = time_round_trip(device, output, buffer, settings) if output else None
        progress.advance(task, bool(trip))
        costs = {"idle": time_hops(idle, duration)}
        progress.advance(task)
        with busy_program(usable_cores()):
            costs["under_load"] = time_hops(loaded, duration)

    hop = idle.chain.hop / RATE
    report = _report(idle.chain.latency, hop, costs, trip)
    print(json.dumps(report) if as_json else _table(report))
    if not trip and not as_json:
        say("for the round trip, loop an output to the input and name it with --output")
    if plot:
        from robaudio.diagnosis.latency_plot import plot_latency

        plot_latency(plot, costs, hop, trip)


def _milliseconds(**seconds: SupportsFloat) -> dict[str, float]:
    return {f"{name}_ms": round(1000 * float(value), 3) for name, value in seconds.items()}


def _report(
    algorithmic: float, hop: float, costs: dict[str, "Floats"], trip: "RoundTrip | None"
) -> dict[str, Any]:
    import numpy as np

    compute = {
        name: _milliseconds(median=np.median(cost), p99=np.percentile(cost, 99), worst=cost.max())
        for name, cost in costs.items()
    }
    round_trip = trip and _milliseconds(
        total=trip.total, ours=trip.algorithm + trip.margin, devices=trip.devices
    )
    delays = _milliseconds(algorithmic=algorithmic, hop=hop)
    return {"version": REPORT_VERSION, **delays, "compute": compute, "round_trip": round_trip}


def _table(report: dict[str, Any]) -> str:
    lines = [
        f"{'algorithmic delay':20}{report['algorithmic_ms']:8.2f} ms",
        f"{'hop':20}{report['hop_ms']:8.2f} ms",
        "",
        f"{'compute a hop, ms':20}{'median':>8}{'99%':>8}{'worst':>8}",
    ]
    for name, figures in report["compute"].items():
        lines += [f"  {name.replace('_', ' '):18}" + "".join(f"{v:8.3f}" for v in figures.values())]
    if trip := report["round_trip"]:
        lines += [
            "",
            f"{'round trip':20}{trip['total_ms']:8.1f} ms",
            f"{'  robaudio':20}{trip['ours_ms']:8.1f} ms",
            f"{'  devices and air':20}{trip['devices_ms']:8.1f} ms",
        ]
    return "\n".join(lines)
