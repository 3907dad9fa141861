"""Live audio: devices, the threads that must keep time, recovery, and recordings.

Importing this package loads neither numba nor PortAudio; each device's process imports it too.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robaudio.live.stream import Stream


def listen(device: str | None = None, **keywords: Any) -> "Stream":
    """Open a microphone array, by any words of its name, and return its cleaned audio.

        with robaudio.listen("ReSpeaker") as stream:
            for utterance in stream.utterances():
                recognise(utterance.pcm16)

    Keywords are those of `Settings` and of `live.routing.Routing`. Nothing is played or stored
    unless one of the latter asks for it. A device that is missing at the start gives a `device`
    event, and OSError if it has not appeared within `wait` seconds or by `close`.
    """
    import dataclasses

    from robaudio.core.settings import Settings
    from robaudio.live.routing import Routing
    from robaudio.live.runtime import Runtime
    from robaudio.live.stream import Stream

    names = keywords.keys() & {field.name for field in dataclasses.fields(Routing)}
    routing = Routing(device, **{name: keywords.pop(name) for name in names})
    runtime = Runtime(routing, Settings(**keywords))
    if routing.monitor is None or routing.monitor is False:
        return Stream(runtime)
    from robaudio.monitor.stream import MonitoredStream  # the one import that points up

    return MonitoredStream(runtime)
