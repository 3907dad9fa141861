"""A live stream's machinery: the engine, its devices and its threads, put up and taken down."""

import contextlib
import dataclasses
import functools
import logging
import math
import threading
import time
from collections.abc import Callable

import numpy as np

from robaudio.compiled.atomics import store_shared
from robaudio.compiled.structs import Floats, address_of
from robaudio.core.chunks import SPEECH_EVENTS, Chunk, Event, log_messages
from robaudio.core.constants import RATE
from robaudio.core.settings import Settings
from robaudio.files.outputs import is_stream
from robaudio.live.devices import sound_server
from robaudio.live.devices.discovery import Device, input_format
from robaudio.live.devices.supervisor import Prepare, Supervisor
from robaudio.live.history import ControlHistory
from robaudio.live.playback import Player
from robaudio.live.realtime.callbacks import callback_code
from robaudio.live.realtime.device_buffer import SharedBuffer, block_time
from robaudio.live.realtime.engine import (
    RELAY_HEADROOM,
    adaptation_loop,
    attach_input,
    hop_loop,
    new_engine,
)
from robaudio.live.realtime.listeners import Listeners
from robaudio.live.realtime.playout import Playout, attach
from robaudio.live.realtime.pouring import load_pouring
from robaudio.live.realtime.priority import raise_priority
from robaudio.live.realtime.reader import Journal, gap_event
from robaudio.live.realtime.ring import Cursor
from robaudio.live.realtime.system import await_wakeup_at, clock_time, open_wakeup
from robaudio.live.realtime.voice import Voice
from robaudio.live.routing import Routing
from robaudio.pipeline.chain import Chain, hop_of, new_chain
from robaudio.pipeline.controls import Controls, ControlState

POLL = 0.05  # s, for short waits
LULL = 0.25  # s between the batches of files, and the looks of a reader that nothing wakes
GOODBYE = 2.0  # s that closing gives threads which a driver or a full pipe may hold for ever

_ROUND = 0.5  # s between looks at the stream's health: waking Python costs as much as a hop
_MANY_SPELLS = 10
_log = logging.getLogger("robaudio")


def join_all(threads: list[threading.Thread], timeout: float) -> bool:
    """True if all have ended in time."""
    deadline = time.monotonic() + timeout
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return not any(thread.is_alive() for thread in threads)


def _take_up(device_buffer: SharedBuffer, history: ControlHistory, controls: ControlState) -> None:
    device_buffer.state.muted = controls.muted
    history.add(device_buffer.position if device_buffer.state.moved else 0.0, controls)


class Runtime:
    """Runs from `start` until `stopping` is set, a thread fails, or the duration is over."""

    def __init__(self, routing: Routing, settings: Settings, probe: Floats | None = None) -> None:
        if probe is not None:  # which is at the chain's rate
            settings = dataclasses.replace(settings, output_rate=RATE)
        self.routing, self.settings = routing, settings
        self.hop = hop_of(settings)
        self.period = block_time(self.hop)
        self.engine = new_engine(self.hop, settings.output_rate, probe)
        self.engine.keeps_reference = bool(routing.record or routing.keep_last)
        open_wakeup(self.engine.wakeup, self)
        self.listeners = Listeners(self.engine.listeners, self.hop / RATE)
        self.event_listeners = Listeners(self.engine.event_listeners, POLL)
        self.journal = Journal()
        self.input = Supervisor("input", routing.device, routing.wait, routing.buffer)
        self.controls = Controls(settings)
        self.history = ControlHistory(self.controls.state)
        self.controls.on_change = functools.partial(
            _take_up, self.input.device_buffer, self.history
        )
        self.supervisors: list[Supervisor] = []
        self.chain: Chain | None = None
        self.voice: Voice | None = None
        self.player: Player | None = None
        self.errors: list[BaseException] = []
        self.error_raised = self.closed_with_error = False  # to a reader or by `close`; the latter
        self.stopping, self.ended = threading.Event(), threading.Event()
        self.silent_until = 0.0  # the stream's last moment, if its input was away by then
        self._speaker: Supervisor | None = None
        self._threads: list[threading.Thread] = []
        self._compiled = threading.Event()
        self._preparing, self._opening_speaker = threading.Lock(), threading.Lock()
        self._drops_told, self._spells = 0.0, 0
        self._server_modules = contextlib.ExitStack()

    def start(self) -> None:
        """Returns when each device is running or known to be missing."""
        try:
            self._open_devices()
            # The devices are being looked for, but none is started until the kernels are ready.
            for on_server in (False, True):
                callback_code(on_server)
            address = address_of(self.engine)
            for loop in (hop_loop, adaptation_loop):
                loop(address)
            await_wakeup_at(address_of(self.engine.wakeup), 0)
            if self.routing.output_path and is_stream(self.routing.output_path):
                load_pouring()
            store_shared(self.engine, "running", 1)
            self._threads.append(self.spawn(self._run_hop_loop))
            self._threads.append(self.spawn(functools.partial(adaptation_loop, address)))
        except BaseException:
            self._take_down()
            raise
        self._compiled.set()
        try:
            # Ours come last, or the server might take them for the defaults that others open.
            if all(map(self._await_attempt, self.supervisors)):
                self._open_server_devices()
        finally:
            self.spawn(self._oversee)
        for supervisor in self.supervisors:
            self._await_attempt(supervisor)

    def spawn(self, task: Callable[[], object]) -> threading.Thread:
        """Run a task on a thread. If it fails, the stream ends with its error."""

        def run() -> None:
            try:
                task()
            except BaseException as error:
                self.errors.append(error)
                self.stopping.set()

        thread = threading.Thread(target=run, name="robaudio", daemon=True)
        thread.start()
        return thread

    def _run_hop_loop(self) -> None:
        raise_priority(real_time=True)
        hop_loop(address_of(self.engine))

    @property
    def time(self) -> float:
        supervisor, state = self.input, self.input.device_buffer.state
        if not state.moved:
            return (
                0.0 if supervisor.absent_since is None else clock_time() - supervisor.absent_since
            )
        return supervisor.device_buffer.position + clock_time() - float(state.last_call)

    @property
    def dropped(self) -> float:
        """Seconds of audio that came too late for an output."""
        engine = self.engine
        return float(engine.monitor.dropped + engine.microphone.dropped + engine.relay.dropped)

    def speaker(self) -> Player:
        """The running loudspeaker's queue. The default loudspeaker is opened on first use."""
        with self._opening_speaker:
            if not self._speaker and not self.stopping.is_set():
                self._speaker = self._open("output", None, self._prepare_speaker, math.inf)
        if not self._speaker or not self._await_attempt(self._speaker):
            raise ValueError("the stream has ended: nothing can be played on it")
        if not self._speaker.connected or not self.player:
            raise OSError(str(self._speaker.never_found or "the loudspeaker is gone: replug it"))
        return self.player

    def _await_attempt(self, supervisor: Supervisor) -> bool:
        while not supervisor.tried.wait(POLL) and not self.stopping.is_set():
            pass
        return not self.stopping.is_set()

    def _open_devices(self) -> None:
        routing, engine = self.routing, self.engine
        if routing.microphone or routing.echo_sink:
            sound_server.remove_leftovers()
        self._attend(self.input, self._prepare_input)
        if routing.output is not None and not routing.output_path:
            self._open_outlet(str(routing.output), engine.monitor)
        if routing.speaker or routing.echo_sink:
            self._speaker = self._open(
                "output", routing.speaker, self._prepare_speaker, routing.wait
            )

    def _open_server_devices(self) -> None:
        routing = self.routing
        if routing.microphone:
            feed = self._server_modules.enter_context(
                sound_server.microphone(self.settings.output_rate)
            )
            self._open_outlet(feed, self.engine.microphone)
        if routing.echo_sink:
            sink = self._server_modules.enter_context(sound_server.echo_sink())
            self._open("input", sink, self._prepare_sink, routing.wait)

    def _open(self, kind: str, name: str | None, prepare: Prepare, wait: float) -> Supervisor:
        supervisor = Supervisor(kind, name, wait, self.routing.buffer)
        self._attend(supervisor, prepare)
        return supervisor

    def _attend(self, supervisor: Supervisor, prepare: Prepare) -> None:
        def prepare_in_turn(device: Device, device_buffer: SharedBuffer) -> None:
            self._compiled.wait()
            with self._preparing:
                if not self.stopping.is_set():
                    prepare(device, device_buffer)

        if supervisor.kind == "input":
            supervisor.device_buffer.state.wakeup_fd = self.engine.wakeup.write_end
        supervisor.pinned |= self.routing.microphone or self.routing.echo_sink  # off our own
        self.supervisors.append(supervisor)
        self._threads.append(self.spawn(lambda: supervisor.attend(prepare_in_turn, self._report)))

    def _prepare_input(self, device: Device, device_buffer: SharedBuffer) -> None:
        self.settings, rate, n_channels = input_format(
            device, self.settings, self.routing.input_rate, self.routing.input_channels
        )
        self.chain = new_chain(self.settings, rate, n_channels, live=True)
        self.controls.attach(self.chain.attention)
        device_buffer.configure(True, rate, n_channels, self.period)
        attach_input(self.engine, device_buffer, self.chain)
        self._attach_reference()

    def _configure_output(self, device: Device, device_buffer: SharedBuffer, rate: int) -> None:
        rate = rate if rate in device.rates else device.rates[0]
        device_buffer.configure(False, rate, min(device.n_channels or 1, 2), self.period)

    def _open_outlet(self, name: str, playout: Playout) -> None:
        def prepare(device: Device, device_buffer: SharedBuffer) -> None:
            self._configure_output(device, device_buffer, self.settings.output_rate)
            attach(playout, device_buffer, self.settings.output_rate, device_buffer.rate)

        self._open("output", name, prepare, self.routing.wait)

    def _prepare_speaker(self, device: Device, device_buffer: SharedBuffer) -> None:
        self._configure_output(device, device_buffer, sound_server.ECHO_SINK_RATE)
        rates = sound_server.ECHO_SINK_RATE, device_buffer.rate
        attach(self.engine.relay, device_buffer, *rates, RELAY_HEADROOM)
        self.voice = Voice(device_buffer)
        self.player = Player(self.voice, self.engine, self.event_listeners, self.routing.buffer)
        self._threads.append(self.spawn(self.player.run))
        self._attach_reference()

    def _prepare_sink(self, _: Device, device_buffer: SharedBuffer) -> None:
        device_buffer.configure(True, sound_server.ECHO_SINK_RATE, 1, self.period)
        store_shared(self.engine, "sink", device_buffer.address)

    def _attach_reference(self) -> None:
        """Once both ends are known."""
        if self.voice and self.chain is not None:
            device_buffer = self.voice.device_buffer
            attach(
                self.engine.reference,
                device_buffer,
                device_buffer.rate,
                self.input.device_buffer.rate,
            )

    def _tell(self, event: Event) -> None:
        self.journal.add(event)
        self._wake_readers()

    def _wake_readers(self) -> None:
        self.listeners.wake()
        self.event_listeners.wake()

    def _report(self, supervisor: Supervisor, state: str, message: str) -> None:
        event = {"type": "device", "state": state, "kind": supervisor.kind, "message": message}
        self._tell({"time": round(self.time, 6), **event})
        if supervisor is self._speaker and self.player and state == "lost":
            self.player.stop()  # or it would finish the sentence when it returns
        if state != "missing" or math.isinf(self.routing.wait):  # else an error is soon to follow
            _log.warning(message)

    def _oversee(self) -> None:
        """Tell what the kernels cannot, and take the stream down when its time has come."""
        engine, last = self.engine, (self.routing.duration or math.inf) + 0.1
        cursor, howling = Cursor(engine.ring, np.asarray(engine.hops)), False
        try:
            while not self.stopping.wait(min(_ROUND, last - self.time)) and self.time < last:
                self._report_drops(after=POLL)
                self._log_messages(cursor)
                if engine.guard.alert and not howling:
                    _log.warning("turned the output down as it began to howl: use headphones")
                howling = bool(engine.guard.alert)
        finally:
            self._report_drops(after=-math.inf)
            self._log_messages(cursor)
            self._take_down()

    def _log_messages(self, cursor: Cursor) -> None:
        for _, hops in () if self.engine.probing else cursor.take():  # a cable gives copies
            if any(events & ~SPEECH_EVENTS for events in hops["events"].tolist()):
                log_messages(Chunk(hops, self.hop, 0.0))

    def _report_drops(self, after: float) -> None:
        """One event for each spell, once nothing has been dropped for `after` seconds."""
        if (dropped := self.dropped) == self._drops_told:
            return
        playouts = self.engine.monitor, self.engine.microphone, self.engine.relay
        ago = clock_time() - float(max(playout.dropped_at for playout in playouts))
        if ago > after:
            self._tell(gap_event(self.time - ago, dropped - self._drops_told, "playback"))
            self._drops_told, self._spells = dropped, self._spells + 1
            if self._spells == _MANY_SPELLS:
                _log.warning("playback keeps dropping audio: give it a larger `buffer`")

    def _take_down(self) -> None:
        self.stopping.set()
        self.silent_until = 0.0 if self.input.connected else self.time
        with self._opening_speaker:
            for supervisor in self.supervisors:
                supervisor.close()
        self.engine.running = 0
        self._compiled.set()
        with self._preparing:
            if self.player:
                self.player.close()
        join_all(self._threads, GOODBYE)
        self._server_modules.close()
        asked_for = (
            supervisor
            for supervisor in self.supervisors
            if supervisor is not self._speaker or supervisor.name
        )
        self.errors += [
            supervisor.never_found for supervisor in asked_for if supervisor.never_found
        ]
        store_shared(self.engine, "finished", 1)
        self.ended.set()
        self._wake_readers()
