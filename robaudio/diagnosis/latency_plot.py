"""The picture of `robaudio latency --plot`."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robaudio.compiled.structs import Floats
from robaudio.core.constants import RATE
from robaudio.diagnosis.latency_trip import RoundTrip
from robaudio.files.outputs import staged


def _draw_costs(axes: Axes, costs: dict[str, Floats], hop: float) -> None:
    for name, seconds in costs.items():
        share = 100 * np.arange(len(seconds), 0, -1) / len(seconds)
        axes.step(1000 * np.sort(seconds), share, label=name.replace("_", " "))
    axes.axvline(100 * hop, color="gray", linestyle=":", label="a tenth of the hop")
    axes.axvline(1000 * hop, color="black", linestyle="--", label="the hop")
    axes.set(xscale="log", yscale="log", title="Compute time of a hop")
    axes.set(xlabel="ms", ylabel="% of hops that took as long")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.legend(loc="upper right", framealpha=1)


def _draw_round_trip(axes: Axes, trip: RoundTrip) -> None:
    start = 0.0
    parts = {"robaudio": trip.ours, "devices and air": trip.devices}
    for number, (name, seconds) in enumerate(parts.items()):
        label = f"{name}: {1000 * seconds:.0f} ms"
        axes.axvspan(
            1000 * start, 1000 * (start + seconds), color=f"C{number}", alpha=0.3, label=label
        )
        start += seconds
    shown = trip.correlation[: round(1.7 * trip.total * RATE) + 16]
    axes.plot(1000 * np.arange(len(shown)) / RATE, shown, color="black", linewidth=0.8)
    axes.set(xlabel="ms", ylabel="correlation with the probe", xmargin=0)
    axes.set_title(f"Round trip: {1000 * trip.total:.0f} ms")
    axes.legend(loc="upper right")


def plot_latency(path: Path, costs: dict[str, Floats], hop: float, trip: RoundTrip | None) -> None:
    """`costs` and `hop` are in seconds."""
    panels = 2 if trip else 1
    figure = Figure((5.5 * panels, 4), layout="constrained")
    _draw_costs(figure.add_subplot(1, panels, 1), costs, hop)
    if trip:
        _draw_round_trip(figure.add_subplot(1, panels, 2), trip)
    with staged(path) as temporary:
        figure.savefig(temporary, dpi=120)
