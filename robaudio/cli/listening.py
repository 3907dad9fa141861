"""Recording a person who is told where to stand, for `doctor` and `calibrate`."""

import time
from typing import TYPE_CHECKING, Annotated

from robaudio.cli.options import option
from robaudio.cli.terminal import progress_bar, say
from robaudio.core.settings import Settings

if TYPE_CHECKING:
    from robaudio.live.raw import RawCapture

Device = Annotated[str | None, option("NAME", "Words of the device's name.", "--input")]
_WALK = 3.0  # s


def send_talker(place: str) -> None:
    """Give a person, whose keyboard may be elsewhere, the time to get there."""
    say(f"go to {place}: listening starts in {_WALK:g} s")
    time.sleep(_WALK)


def listen_to_talker(
    device: str | None,
    seconds: float,
    settings: Settings,
    place: str,
    n_channels: int | None = None,
) -> "RawCapture":
    from robaudio.live.raw import capture_raw

    with progress_bar() as bar:
        bar.add_task("listening", total=None)
        return capture_raw(
            device, seconds, settings, lambda: say(f"talk now, from {place}"), n_channels
        )
