"""A stream's statistics as a diagnostic status."""

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from robaudio.live.statistics import Statistics

_HIGH_LOAD = 0.8


def _verdict(now: Statistics, lost_before: float, muted: bool) -> tuple[bytes, str]:
    if now.absent:
        return DiagnosticStatus.ERROR, f"waiting for {', '.join(now.absent)}"
    if muted:
        return DiagnosticStatus.OK, "muted"
    if now.microphones != "ok":
        return DiagnosticStatus.WARN, now.microphones
    if now.lost > lost_before:
        return DiagnosticStatus.WARN, f"lost {now.lost - lost_before:.3f} s of input"
    if now.load > _HIGH_LOAD:
        return DiagnosticStatus.WARN, "too little CPU: try suppressor:=subtraction"
    return DiagnosticStatus.OK, "listening"


def status(now: Statistics, lost_before: float, muted: bool, **more: str) -> DiagnosticStatus:
    """`lost_before` is the input that had been lost at the last report; `more` adds values."""
    level, message = _verdict(now, lost_before, muted)
    values = {
        "input levels (dBFS)": ", ".join(f"{decibels:.1f}" for decibels in now.levels),
        "output level (dBFS)": f"{now.output_level:.1f}",
        "gain (dB)": f"{now.gain:.1f}",
        "delay (s)": f"{now.delay:.3f}",
        "load": f"{now.load:.3f}",
        "lost input (s)": f"{now.lost:.3f}",
        **more,
    }
    pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
    return DiagnosticStatus(level=level, message=message, values=pairs)
