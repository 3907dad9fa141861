"""The two loops of a live stream. Each is one kernel on its own thread, and never takes the GIL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.atomics import load_acquire, store_shared
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats, Struct, address_of, array, pointer_cast
from robaudio.core.chunks import FULL_BAND_SOUNDS, Hop, full_band_dtype
from robaudio.core.constants import FULL_RATE, HOP, RATE
from robaudio.core.limits import RATE_RANGE
from robaudio.live.realtime.device_buffer import (
    CAPACITY,
    DeviceBuffer,
    SharedBuffer,
    device_buffer_at,
)
from robaudio.live.realtime.guard import Guard, configure_guard, protect
from robaudio.live.realtime.playout import Playout, play_out, read_back
from robaudio.live.realtime.ring import MOST_SLOTS, SAFETY_SLOTS, Ring, publish
from robaudio.live.realtime.system import Wakeup, await_wakeup, now, sleep, wake
from robaudio.pipeline.chain import Chain, adapt, chain_at, hop_is_ready, push, step
from robaudio.pipeline.full_band import copy_full_band

LONGEST_PROBE = 3 * RATE
BACKLOG = 65  # s of hops that wait for a reader
MOST_LISTENERS = 16
RELAY_HEADROOM = 0.035  # s: the reference is read off the timeline ahead of the loudspeaker

_REFERENCE_LEAD = 0.01  # s, so that the reference precedes its echo even with tiny buffers
_ADAPTATION_POLL = 50  # ms


class Engine(Struct):
    running: int
    finished: int  # no hop is to follow
    output_rate: int
    simulated_time: np.float64  # for the outputs, in place of the clock; 0 if it is real
    wakeup: Wakeup  # woken by each block of input
    listeners: list[Wakeup] = array(MOST_LISTENERS)  # each hop wakes those that are open
    event_listeners: list[Wakeup] = array(MOST_LISTENERS)  # likewise, each hop with an event
    input: int  # a buffer's address, 0 until attached; likewise `sink`
    chain: int
    blocks_read: int
    missed: int  # input frames that never reached the chain
    lateness: int  # output samples that gaps put before the hop now in the chain
    spent: np.float64  # s on the hop that is filling
    adapting: np.float64  # s so far

    guard: Guard
    monitor: Playout  # the cleaned audio, to a loudspeaker
    microphone: Playout  # the cleaned audio, to other programs
    reference: Playout  # what the robot's loudspeaker plays, back to the chain
    relay: Playout  # what other programs play to `sink`, to that loudspeaker
    sink: int
    sink_blocks_read: int
    outgoing: Floats = array(HOP * FULL_RATE // RATE, 1)
    probing: bool  # `probe` takes the place of the first hops, to time the round trip
    probe: Floats = array(LONGEST_PROBE)

    ring: Ring
    costs: Floats = array(MOST_SLOTS)  # s that each hop took
    keeps_reference: bool
    reference_ring: Ring  # in the input's blocks
    # Address space only: memory is used as far as the rings reach.
    hops: list[Hop] = array(MOST_SLOTS)
    full_band: Floats = array((BACKLOG + 2) * FULL_RATE * FULL_BAND_SOUNDS)
    references: Floats = array(CAPACITY * RATE_RANGE[1])


engine_at = pointer_cast(Engine)


def new_engine(hop: int, output_rate: int, probe: Floats | None = None) -> Engine:
    """An engine whose loops return as soon as they have nothing to do, until it is `running`."""
    engine = Engine()
    engine.ring.slots, engine.ring.step = BACKLOG * RATE // hop + SAFETY_SLOTS, hop
    if probe is not None:
        engine.probing, engine.probe[: len(probe)] = True, probe
    np.asarray(engine.hops)[: engine.ring.slots].view(np.uint8).fill(0)  # takes the page faults now
    engine.output_rate = output_rate
    if (full_band := full_band_of(engine)) is not None:
        full_band.view(np.uint8).fill(0)
    configure_guard(engine.guard, output_rate)
    return engine


def full_band_of(engine: Engine) -> NDArray[Any] | None:
    """The sounds at FULL_RATE for each slot of the ring, if that is the output's rate."""
    if engine.output_rate == RATE:
        return None
    return np.frombuffer(
        engine.full_band, full_band_dtype(int(engine.ring.step)), engine.ring.slots
    )


def attach_input(engine: Engine, device_buffer: SharedBuffer, chain: Chain) -> None:
    engine.chain = address_of(chain)
    if engine.keeps_reference:
        ring = engine.reference_ring
        ring.slots, ring.step = len(device_buffer.blocks), device_buffer.block
        engine.references[: ring.slots * ring.step] = 0
    store_shared(engine, "input", device_buffer.address)


@inline
def _time(engine: Engine) -> Any:
    return engine.simulated_time if engine.simulated_time else now()


@inline
def _wake_all(listeners: Any, any_address: int) -> None:
    for n in range(len(listeners)):
        if not listeners[n].write_end:
            break
        wake(listeners[n].write_end, any_address)


@inline
def _send(engine: Engine, chain: Chain, hop: Hop, ready: np.float64) -> None:
    length = chain.hop * engine.output_rate // RATE
    speech = chain.full_band.samples[:length] if chain.full_band.enabled else hop.speech[:length]
    outgoing = engine.outgoing[:length]
    for n in range(length):
        place = hop.index * length + n
        probe = engine.probe[place] if place < LONGEST_PROBE else 0.0
        outgoing[n, 0] = probe if engine.probing else speech[n]
    time = _time(engine)
    play_out(engine.microphone, outgoing, ready, time)
    if load_acquire(engine.monitor, "device_buffer"):
        protect(engine.guard, outgoing[:, 0])
        play_out(engine.monitor, outgoing, ready, time)


@inline
def _keep_reference(engine: Engine, reference: Floats, start: int) -> None:
    ring = engine.reference_ring
    kept = engine.references[ring.count % ring.slots * ring.step :]
    for n in range(len(reference)):
        kept[n] = reference[n]
    publish(ring, start)


@inline
def _hear(engine: Engine, device_buffer: DeviceBuffer, chain: Chain) -> None:
    """Take the next block of input through the chain."""
    began, first = now() - engine.spent, engine.blocks_read * device_buffer.block
    start, size = (
        first % device_buffer.capacity * device_buffer.n_channels,
        device_buffer.block * device_buffer.n_channels,
    )
    block = device_buffer.samples[start : start + size].reshape(
        (device_buffer.block, device_buffer.n_channels)
    )
    due = device_buffer.pace.origin + first / device_buffer.rate
    played = read_back(engine.reference, device_buffer.block, due + _REFERENCE_LEAD)
    reference = engine.reference.frames[0][:played]
    received = engine.blocks_read % device_buffer.ring.slots
    chain.watch.muted = device_buffer.zeroed[received]
    if chain.watch.muted:  # or the canceller would unlearn the echo
        for n in range(len(reference)):
            reference[n] = 0.0
    if engine.keeps_reference and played:
        _keep_reference(engine, reference, device_buffer.ring.starts[received])
    gaps = device_buffer.ring.starts[received] - first + engine.missed
    position: Any = np.int64(0)  # a literal 0 would compile `push` once more
    while True:
        position = push(chain, block, reference, position)
        if not hop_is_ready(chain):
            break
        slot = engine.ring.count % engine.ring.slots
        hop = engine.hops[slot]
        if step(chain, hop):
            _send(engine, chain, hop, due + position / device_buffer.rate)
            copy_full_band(chain.full_band, engine.full_band[:], slot)
            ended = now()
            engine.costs[slot], began = ended - began, ended
            publish(engine.ring, hop.index * chain.hop + engine.lateness)
            _wake_all(engine.listeners[:], engine.chain)
            if hop.events:
                _wake_all(engine.event_listeners[:], engine.chain)
        engine.lateness = gaps * RATE // device_buffer.rate
    engine.blocks_read += 1
    engine.spent = now() - began


@inline
def _relay(engine: Engine, sink: DeviceBuffer) -> None:
    while engine.sink_blocks_read < load_acquire(sink.ring, "count"):
        start = engine.sink_blocks_read * sink.block % sink.capacity
        block = sink.samples[start : start + sink.block].reshape((sink.block, np.int64(1)))
        engine.sink_blocks_read += 1
        arrived = sink.pace.origin + engine.sink_blocks_read * sink.block / sink.rate
        play_out(engine.relay, block, arrived, _time(engine))


@kernel
def hop_loop(address: int) -> None:
    engine = engine_at(address)
    while True:
        if load_acquire(engine, "sink"):
            _relay(engine, device_buffer_at(engine.sink))
        waiting = 0
        if load_acquire(engine, "input"):
            device_buffer = device_buffer_at(engine.input)
            waiting = load_acquire(device_buffer.ring, "count") - engine.blocks_read
            if waiting > device_buffer.ring.slots - SAFETY_SLOTS:
                engine.blocks_read += waiting - 1
                engine.missed += (waiting - 1) * device_buffer.block
            if waiting:
                _hear(engine, device_buffer, chain_at(engine.chain))
        if waiting <= 1:
            if not load_acquire(engine, "running"):
                return
            await_wakeup(engine.wakeup, 50)


@kernel
def adaptation_loop(address: int) -> None:
    engine = engine_at(address)
    while True:
        began = now()
        if load_acquire(engine, "input") and adapt(chain_at(engine.chain)):
            engine.adapting += now() - began
        if not load_acquire(engine, "running"):
            return
        sleep(_ADAPTATION_POLL)
