"""A few seconds of a device's raw channels, without the chain: what `robaudio doctor` judges."""

import concurrent.futures
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robaudio.compiled.structs import Floats
from robaudio.core.settings import Settings
from robaudio.live.defaults import DEFAULT_BUFFER
from robaudio.live.devices.discovery import Device, input_format
from robaudio.live.devices.supervisor import Supervisor
from robaudio.live.realtime.device_buffer import SharedBuffer, block_time
from robaudio.live.realtime.ring import Cursor

_LONGEST = 600  # s


@dataclass(frozen=True)
class RawCapture:
    audio: Floats  # (samples, all of the device's channels)
    rate: int
    name: str
    settings: Settings  # with the profile that the name suggested
    lost: float  # s that the device dropped; `audio` does not hold them


def capture_raw(
    device: str | None,
    seconds: float,
    settings: Settings,
    on_start: Callable[[], object] | None = None,
    input_channels: int | None = None,
) -> RawCapture:
    """Listen for `seconds`. A missing, frozen or busy device raises OSError, with the remedy."""
    if not 0 < seconds <= _LONGEST:
        raise ValueError(f"the time to listen must be above 0 and at most {_LONGEST} seconds")
    supervisor, found = Supervisor("input", device, wait=0, buffer=DEFAULT_BUFFER), []

    def prepare(device: Device, device_buffer: SharedBuffer) -> None:
        chosen, rate, n_channels = input_format(device, settings, None, input_channels)
        found.append((device.model, chosen))
        device_buffer.configure(True, rate, n_channels, block_time())

    def report(_: Supervisor, state: str, message: str) -> None:
        if state == "lost":
            raise OSError(
                f"{found[0][0]} stopped after {supervisor.device_buffer.position:.1f} s: replug it"
            )

    device_buffer, pieces = supervisor.device_buffer, list[Floats]()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        attendant = pool.submit(supervisor.attend, prepare, report)
        try:
            while not supervisor.tried.wait(0.05):
                if attendant.done():
                    attendant.result()
            if on_start:
                on_start()
            cursor, wanted = (
                Cursor(device_buffer.state.ring, device_buffer.blocks),
                round(seconds * device_buffer.rate),
            )
            while sum(map(len, pieces)) < wanted:
                time.sleep(0.05)
                if attendant.done():
                    attendant.result()
                pieces += [
                    blocks.reshape(-1, device_buffer.n_channels) for _, blocks in cursor.take()
                ]
        finally:
            supervisor.close()
    audio = np.concatenate(pieces)[:wanted]
    return RawCapture(
        audio,
        device_buffer.rate,
        *found[0],
        lost=int(device_buffer.state.lost) / device_buffer.rate,
    )
