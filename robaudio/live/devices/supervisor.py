"""Keeping one device connected: finding it, watching it, and finding it again."""

import base64
import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np

from robaudio.live.devices.discovery import Device, DeviceUnavailable, Worker
from robaudio.live.devices.sound_server import PREFIX
from robaudio.live.realtime.callbacks import callback_code
from robaudio.live.realtime.device_buffer import SharedBuffer
from robaudio.live.realtime.system import clock_time

Prepare = Callable[[Device, SharedBuffer], None]
Report = Callable[["Supervisor", str, str], None]  # supervisor, state, message

_POLL = 0.05  # s
_SILENT_POLLS = 3  # more than one, in case it is this process that was stopped
_SILENCE = 0.55  # s without a callback, after which a device is lost
_FIRST_CALLBACK = 3.0  # s; a suspended device takes a while to wake
_RETRIES = 0.3, 2.0  # s between attempts, each a new process: at first, and after a long absence
_INPUT_BUFFER = 0.5  # s; it guards against overflow, and on ALSA adds no delay
_FEWEST_PERIODS = 3
_PATIENCE_SHARE = 0.75  # of an output's buffer

# PortAudio opens every card as it starts, and would find it busy, or make it so, beside another.
_scanning = threading.Lock()


@contextlib.contextmanager
def _exclusive_scan() -> Iterator[None]:
    ours = _scanning.acquire(timeout=1)  # a frozen device must not hold up the others for long
    try:
        yield
    finally:
        if ours:
            _scanning.release()


def input_buffering(block: float) -> tuple[float, int]:
    """The latency to ask for, and its number of periods, for blocks of `block` seconds."""
    if sys.platform != "linux":  # CoreAudio makes the whole buffer one block, and so delay
        return block, 1
    return _INPUT_BUFFER, int(_INPUT_BUFFER / block)


def output_buffering(block: float, buffer: float) -> tuple[int, float]:
    """The number of periods of an output's buffer, and the seconds that its callback may wait."""
    periods = max(round(buffer / (2 * block)), _FEWEST_PERIODS)
    return periods, _PATIENCE_SHARE * buffer if sys.platform == "linux" else 0.0  # CoreAudio's not


def _ending(worker: Worker, what: str) -> str:
    crash = worker.crash()
    return f"{worker.label} {what}" + (f" ({crash})" if crash else "")


class Supervisor:
    """One device and its buffer. `attend` runs on a thread of its own until `close`.

    Args:
        kind: "input" or "output".
        wait: seconds for which it is no error that the device has never been found.
        buffer: seconds of an output's own buffer.
    """

    def __init__(self, kind: str, name: str | None, wait: float, buffer: float) -> None:
        self.kind, self.name, self._wait, self._buffer = kind, name, wait, buffer
        self.device_buffer = SharedBuffer()
        # Only the default output follows a sound server that puts another device in its place.
        self.pinned = kind == "input" or name is not None
        self.device: Device | None = None  # once it has been found
        self.connected = False
        self.never_found: ValueError | None = None
        self.tried = threading.Event()  # set once the first attempt has ended, however it did
        self.absent_since: float | None = None  # clock time
        self._worker: Worker | None = None
        self._closed = threading.Event()

    @property
    def n_channels(self) -> int:
        """Those in use; 0 until the device is found."""
        return int(self.device_buffer.state.n_channels)

    def attend(self, prepare: Prepare, report: Report) -> None:
        """`prepare` configures the buffer once the device is found; `report` hears changes."""
        while not self._closed.is_set():
            try:
                self._serve(prepare, report)
            except ValueError as error:
                if self._closed.is_set():
                    return
                if not isinstance(error, DeviceUnavailable) and not self.device_buffer.state.moved:
                    raise  # waiting will not mend a setting or an ambiguous name
                if self.absent_since is None:
                    self.absent_since = clock_time()
                    report(self, "missing", str(error))
                if not self.device_buffer.state.moved:
                    self.never_found = error
                    if clock_time() - self.absent_since >= self._wait:
                        raise
                self.tried.set()
                self._closed.wait(np.clip(0.1 * (clock_time() - self.absent_since), *_RETRIES))

    def _serve(self, prepare: Prepare, report: Report) -> None:
        """One life of the device, from finding it until it falls silent."""
        files = [
            fd
            for fd in (self.device_buffer.file.fileno(), int(self.device_buffer.state.wakeup_fd))
            if fd
        ]
        with contextlib.ExitStack() as stack:
            with _exclusive_scan():
                known = self.device if self.pinned else None
                worker = stack.enter_context(
                    Worker(self.kind, self.name, files, self.pinned, known, probe=True)
                )
                self._worker = worker
                if self._closed.is_set():
                    return
                device = worker.find()
            if not self.device_buffer.rate:
                prepare(device, self.device_buffer)
                self.device = device
            if not self.device_buffer.rate:  # the stream is ending
                self._closed.wait()
                return
            self._start(worker, on_server=device.name.startswith(PREFIX))
            self.connected, self.never_found = True, None
            if self.absent_since is not None:
                report(self, "connected", f"{worker.label} is connected")
            self.tried.set()
            self._await_silence()
            self.connected, self.absent_since = False, clock_time()
            if not self._closed.is_set():
                report(self, "lost", f"{_ending(worker, 'has stopped')}: waiting for it to return")

    def _start(self, worker: Worker, on_server: bool) -> None:
        device_buffer, state = self.device_buffer, self.device_buffer.state
        symbol, code = callback_code(on_server)
        if self.absent_since is not None:
            state.interrupted = True
            if not state.moved:
                state.tally.origin = np.float64(self.absent_since)  # time has run since then
        block, latency = device_buffer.block / device_buffer.rate, self._buffer
        if self.kind == "input":
            latency, periods = input_buffering(block)
        else:
            periods, state.patience = output_buffering(block, latency)
        with _exclusive_scan():
            worker.start(
                symbol=symbol,
                code=base64.b64encode(code).decode(),
                device_buffer=device_buffer.file.fileno(),
                rate=device_buffer.rate,
                n_channels=device_buffer.n_channels,
                block=device_buffer.block,
                latency=latency,
                periods=periods,
            )
        if not self._keeps_calling(_FIRST_CALLBACK, poll=0.005):
            raise DeviceUnavailable(f"{_ending(worker, 'opens but passes no audio')}: replug it")

    def _await_silence(self) -> None:
        """Sleep for as long as the last callback allows, and only then look closely."""
        state, looking = self.device_buffer.state, _SILENT_POLLS * _POLL
        while True:
            rest = float(state.last_call) + _SILENCE - looking - clock_time()
            if self._closed.wait(rest) if rest > 0 else not self._keeps_calling(looking):
                return

    def _keeps_calling(self, patience: float, poll: float = _POLL) -> bool:
        """Wait for another callback. A frozen or vanished device gives no other sign."""
        state = self.device_buffer.state
        moved, deadline, polls = state.moved, time.monotonic() + patience, 0
        while polls < _SILENT_POLLS or time.monotonic() < deadline:
            if self._closed.wait(poll) or state.moved != moved:
                return not self._closed.is_set()
            polls = polls + 1 if time.monotonic() > deadline - _SILENT_POLLS * poll else 0
        return False

    def close(self) -> None:
        self._closed.set()
        if self._worker:
            self._worker.kill()
