"""The C callbacks through which a device's process moves samples: PortAudio's, and libpulse's."""

from typing import Any

import numpy as np

from robaudio.compiled.jit import c_function_code, inline
from robaudio.compiled.structs import Floats, Integers, Struct, array, pointer_cast
from robaudio.live.realtime.device_buffer import (
    DeviceBuffer,
    awaits_audio,
    device_buffer_at,
    keep_time,
    receive,
    transmit,
)
from robaudio.live.realtime.system import call_at, now, sleep, wake

_SAMPLE_SIZE = 4  # bytes


class _Connection(Struct):
    """64-bit words that `ServerStream` lays out in this order."""

    underflowed: int
    device_buffer: int
    peek: int  # the addresses of libpulse's functions
    drop: int
    write: int
    started: int
    filled: int  # samples of `staging`
    piece: Integers = array(2)  # the address and size of what `peek` has found


class _Piece(Struct):
    samples: Floats = array(1 << 24)


_connection_at, _piece_at = pointer_cast(_Connection), pointer_cast(_Piece)


@inline
def _fetch(device_buffer: DeviceBuffer, block: Any, asked: np.float64, underflowed: bool) -> None:
    """Audio that is late may use up the device's own buffer, so that it needs no second one."""
    keep_time(device_buffer, asked, underflowed)
    while awaits_audio(device_buffer, now()):
        sleep(1)
    transmit(device_buffer, block, now())


def _for_portaudio(
    captured: Any, wanted: Any, _size: int, _times: int, flags: int, address: int
) -> int:
    """A PaStreamCallback. Of its flags, 2 is an input's overflow and 4 an output's underflow."""
    device_buffer = device_buffer_at(address)
    if device_buffer.is_input:
        receive(device_buffer, captured, now(), flags & 2 != 0)
        wake(device_buffer.wakeup_fd, address)
    else:
        _fetch(device_buffer, wanted, now(), flags & 4 != 0)
    return 0


@inline
def _read(connection: _Connection, device_buffer: DeviceBuffer, stream: int) -> None:
    time, size = now(), device_buffer.block * device_buffer.n_channels
    found = connection.piece.ctypes.data
    while call_at(connection.peek, stream, found, found + 8, 0, 0, 0) == 0 and connection.piece[1]:
        start = connection.piece[0]  # 0 for a hole
        # The first may come of the server's former, longer period, and would pass for a loss.
        for n in range(connection.piece[1] // _SAMPLE_SIZE if connection.started else 0):
            sample = _piece_at(start).samples[n] if start else 0.0
            device_buffer.staging[connection.filled] = sample
            connection.filled += 1
            if connection.filled == size:
                receive(device_buffer, device_buffer.staging[:], time, False)
                connection.filled = 0
        call_at(connection.drop, stream, 0, 0, 0, 0, 0)
    connection.started = 1
    wake(device_buffer.wakeup_fd, connection.device_buffer)


@inline
def _write(connection: _Connection, device_buffer: DeviceBuffer, stream: int, wanted: int) -> None:
    """All that is wanted and up to a block more, or the server would not ask again."""
    time, size, staging = (
        now(),
        device_buffer.block * device_buffer.n_channels,
        device_buffer.staging,
    )
    while wanted > 0:
        _fetch(device_buffer, staging[connection.filled :], time, connection.underflowed != 0)
        connection.underflowed, connection.filled = 0, connection.filled + size
        wanted -= _SAMPLE_SIZE * size
        if wanted <= 0 or connection.filled + size > len(staging):
            length, connection.filled = _SAMPLE_SIZE * connection.filled, 0
            call_at(connection.write, stream, staging.ctypes.data, length, 0, 0, 0)


def _for_libpulse(stream: int, size: int, address: int) -> int:
    """A pa_stream_request_cb_t."""
    connection = _connection_at(address)
    device_buffer = device_buffer_at(connection.device_buffer)
    if device_buffer.is_input:
        _read(connection, device_buffer, stream)
    else:
        _write(connection, device_buffer, stream, size)
    return 0


def callback_code(on_server: bool) -> tuple[str, bytes]:
    """A compiled callback's symbol and machine code, for a device's process."""
    if on_server:
        return c_function_code(_for_libpulse, "intc(intp, intp, intp)")
    samples = "CPointer(float32)"
    return c_function_code(_for_portaudio, f"intc({samples}, {samples}, ulong, uintp, ulong, intp)")
