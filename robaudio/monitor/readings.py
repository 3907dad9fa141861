"""The page's slow figures: the steering, the array and its health, the echo and the gain."""

import math
from typing import Any

from robaudio.core.echo_report import ECHO_STATES
from robaudio.core.microphone_report import HEALTH_NAMES, SPACING_SOURCES
from robaudio.core.settings import Settings
from robaudio.monitor.misses import threshold_of
from robaudio.pipeline.controls import ControlState


def figure(value: float, digits: int = 0) -> float | None:
    """Rounded, so that it changes seldom. JSON has no NaN."""
    return round(float(value), digits) if math.isfinite(value) else None


def of_controls(state: ControlState) -> dict[str, Any]:
    return {name: getattr(state, name) for name in ("direction", "width", "ignore", "muted")}


def of_array(settings: Settings, n_channels: int) -> dict[str, Any]:
    microphones = settings.microphones(n_channels)
    positions = microphones.positions if microphones.placed else ()
    return {"positions": positions, "in_a_line": microphones.in_a_line}


def of_hop(hop: Any) -> dict[str, Any]:
    report, echo = hop.microphones, hop.echo
    return {
        "channels": report.channels[: report.count].tolist(),
        "health": [HEALTH_NAMES[health] for health in report.health[: report.count]],
        "spacing": figure(report.spacing, 4),
        "spacing_source": SPACING_SOURCES[report.spacing_source],
        "heard_spacing": figure(report.heard_spacing, 3),
        "echo": ECHO_STATES[echo.state],
        "echo_delay": figure(echo.delay, 3),
        "echo_removed": figure(echo.removed),
        "gain": figure(hop.gain_db),
        "threshold": figure(threshold_of(hop), 3),
    }
