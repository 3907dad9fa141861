"""Where the user wants the robot to listen. Any thread may write it, at any time."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.atomics import store_shared
from robaudio.compiled.structs import Struct, array

UNSTEERED = 1 << 62
UNIT = 0.001  # degrees; angles are integers, so that each is written whole


class Attention(Struct):
    """Azimuths are in the robot's frame."""

    steered: int  # or UNSTEERED
    width: int
    heading: int
    ignoring: int  # 1 if any degree is
    ignored: NDArray[np.uint8] = array(360)  # 1 or 0 for each degree from 0


def steer(attention: Attention, azimuth: float | None, width: float) -> None:
    """Hear only `width` degrees around an azimuth, or everyone for None."""
    store_shared(attention, "width", round(width / UNIT))
    store_shared(attention, "steered", UNSTEERED if azimuth is None else round(azimuth / UNIT))


def ignore(attention: Attention, sectors: Iterable[tuple[float, float]] | None) -> None:
    """Each sector runs anticlockwise from its first azimuth to its second."""
    ignored, degrees = np.zeros(360, bool), np.arange(360) + 0.5
    for first, last in sectors or ():
        ignored |= (degrees - first) % 360 <= (360 if last - first >= 360 else (last - first) % 360)
    attention.ignored[:] = ignored
    store_shared(attention, "ignoring", int(ignored.any()))


def set_heading(attention: Attention, yaw: float) -> None:
    """How far the array has turned to the left from its mounting."""
    store_shared(attention, "heading", round(yaw % 360 / UNIT))
