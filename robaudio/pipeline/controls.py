"""What a program may change while a stream runs, for `FrontEnd` and live streams alike."""

import dataclasses
import math
import numbers
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from robaudio.core.settings import Settings
from robaudio.pipeline.tracking import attention

_changing = threading.RLock()  # one for all, so that controls can be pickled


@dataclass(frozen=True)
class ControlState:
    direction: float | None
    width: float
    ignore: tuple[tuple[float, float], ...] | None
    heading: float = 0.0
    muted: bool = False


class Controls:
    """Keeps the state for a chain that may not exist yet, or be replaced."""

    def __init__(self, settings: Settings) -> None:
        self.usual_width = settings.width
        self.state = ControlState(settings.direction, settings.width, settings.ignore)
        self.on_change: Callable[[ControlState], None] | None = None
        self._attention: attention.Attention | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_attention": None}

    def attach(self, target: attention.Attention) -> None:
        with _changing:
            self._attention = target
            self._apply(sectors=True)

    def change(self, **checked: Any) -> None:
        with _changing:
            self.state = dataclasses.replace(self.state, **checked)
            self._apply(sectors="ignore" in checked)
            if self.on_change:
                self.on_change(self.state)

    def _apply(self, sectors: bool) -> None:
        if self._attention is not None:
            attention.steer(self._attention, self.state.direction, self.state.width)
            attention.set_heading(self._attention, self.state.heading)
            if sectors:
                attention.ignore(self._attention, self.state.ignore)


class Steerable:
    """Angles are degrees in the robot's frame, positive to the left. Any thread may call these.

    Where they cannot work, or leave nothing to hear, a `steering` event says so.
    """

    _controls: Controls

    def steer(self, azimuth: float | None, width: float | None = None) -> None:
        """Hear only `width` degrees (unset: the setting's 30) around an azimuth; None, everyone."""
        width = self._controls.usual_width if width is None else width
        checked = Settings(direction=azimuth, width=width)
        self._controls.change(direction=checked.direction, width=checked.width)

    def ignore(self, sectors: Iterable[tuple[float, float]] | None) -> None:
        """Leave out the voices in these sectors, each anticlockwise from one azimuth to another.

        They replace the earlier ones.
        """
        self._controls.change(ignore=Settings(ignore=sectors).ignore)

    def set_heading(self, yaw: float) -> None:
        """Say how many degrees the array has turned to the left from its mounting."""
        if isinstance(yaw, bool) or not isinstance(yaw, numbers.Real) or not abs(yaw) < 1e15:
            raise ValueError(f"the heading must be a finite number of degrees, not {yaw!r}")
        self._controls.change(heading=math.remainder(yaw, 360))

    @property
    def controls(self) -> ControlState:
        """The present `.direction`, `.width`, `.ignore`, `.heading` and `.muted`."""
        return self._controls.state

    @property
    def muted(self) -> bool:
        """While set, the input is zeroed before anything hears or keeps it. It closes speech."""
        return self._controls.state.muted

    @muted.setter
    def muted(self, muted: bool) -> None:
        self._controls.change(muted=bool(muted))
