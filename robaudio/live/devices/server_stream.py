"""A stream on one source or sink of PulseAudio or PipeWire, through libpulse.

PortAudio reaches a server by an ALSA plug-in, which can neither name the channels nor forbid the
server to move the stream. Channels would be mixed, and another microphone put in the array's place.
"""

import ctypes
from ctypes import c_size_t, c_uint32, c_void_p
from typing import Any

from robaudio.live.devices.sound_server import Endpoint

_FLOAT32_LE = 5
_NO_AUTOSPAWN = 1
_NO_REMAP, _NO_REMIX, _DONT_MOVE, _EARLY_REQUESTS = 0x10, 0x20, 0x200, 0x4000
_CONTEXT_READY, _STREAM_READY = 4, 2  # greater states are failures
_SERVERS_CHOICE = 2**32 - 1
_BLOCKS_A_DELIVERY = 2  # as through PortAudio; waking for each would double the CPU
_ON_NEWS = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
_ON_REQUEST = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)


class ServerStream:
    """Connects when made. `run` then has a compiled callback move interleaved float32.

    An input has the source's first `n_channels`, unmixed. An output buffers `latency` seconds,
    and is refilled in `periods` parts.
    """

    def __init__(
        self,
        kind: str,
        endpoint: Endpoint,
        rate: int,
        n_channels: int,
        block: int,
        latency: float,
        periods: int,
    ) -> None:
        self._is_input = kind == "input"
        self._pulse = pulse = ctypes.CDLL("libpulse.so.0")
        pulse.pa_stream_writable_size.restype = ctypes.c_ssize_t
        pulse.pa_strerror.restype = ctypes.c_char_p
        self._loop = self._new(pulse.pa_mainloop_new)
        interface = self._new(pulse.pa_mainloop_get_api, self._loop)
        self._context = self._new(pulse.pa_context_new, interface, b"robaudio")
        pulse.pa_context_connect(self._context, None, _NO_AUTOSPAWN, None)
        self._await(pulse.pa_context_get_state, self._context, _CONTEXT_READY)

        channel_map = None
        if self._is_input:
            if n_channels > len(endpoint.channels):
                raise OSError(f"{endpoint.name} has only {len(endpoint.channels)} channels")
            channel_map = (c_uint32 * 33)()
            pulse.pa_channel_map_parse(
                channel_map, ",".join(endpoint.channels[:n_channels]).encode()
            )
        sample_format = (c_uint32 * 3)(_FLOAT32_LE, rate, n_channels)
        self._stream = self._new(
            pulse.pa_stream_new, self._context, kind.encode(), sample_format, channel_map
        )
        request = 4 * n_channels * round(latency * rate / periods)
        sizes = _SERVERS_CHOICE, periods * request, (periods - 1) * request, request
        buffering = (c_uint32 * 5)(*sizes, _BLOCKS_A_DELIVERY * 4 * n_channels * block)
        target, flags = (endpoint.name.encode(), buffering), _DONT_MOVE | _EARLY_REQUESTS
        if self._is_input:
            pulse.pa_stream_connect_record(self._stream, *target, flags | _NO_REMAP | _NO_REMIX)
        else:
            pulse.pa_stream_connect_playback(self._stream, *target, flags, None, None)
        self._await(pulse.pa_stream_get_state, self._stream, _STREAM_READY)

    def _new(self, constructor: Any, *arguments: Any) -> c_void_p:
        constructor.restype = c_void_p
        if not (address := constructor(*arguments)):
            raise OSError("the sound server takes no stream of this format")
        return c_void_p(address)

    def _await(self, state_of: Any, subject: c_void_p, ready: int) -> None:
        while 0 < state_of(subject) < ready:
            self._pulse.pa_mainloop_iterate(self._loop, 1, None)
        if state_of(subject) != ready:
            cause = self._pulse.pa_strerror(self._pulse.pa_context_errno(self._context))
            raise OSError(f"the sound server says: {cause.decode(errors='replace')}")

    def run(self, callback: int, device_buffer: int) -> None:
        """Until the device or the server is gone. Both are addresses."""
        pulse, stream, move = self._pulse, self._stream, _ON_REQUEST(callback)
        functions = pulse.pa_stream_peek, pulse.pa_stream_drop, pulse.pa_stream_write
        addresses = (ctypes.cast(function, c_void_p).value or 0 for function in functions)
        connection = (ctypes.c_int64 * 16)(0, device_buffer, *addresses)  # see `callbacks.py`
        ended = _ON_NEWS(lambda *_: pulse.pa_mainloop_quit(self._loop, 0))
        underflowed = _ON_NEWS(lambda *_: connection.__setitem__(0, 1))
        pulse.pa_stream_set_state_callback(stream, ended, None)
        if self._is_input:
            pulse.pa_stream_set_read_callback(stream, move, connection)
        else:
            pulse.pa_stream_set_write_callback(stream, move, connection)
            pulse.pa_stream_set_underflow_callback(stream, underflowed, None)
            move(stream, pulse.pa_stream_writable_size(stream), connection)
        pulse.pa_mainloop_run(self._loop, None)
