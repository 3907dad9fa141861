"""What `listen(monitor=...)` returns: a stream that also serves its page."""

import asyncio
import importlib.util
import logging
import threading

from robaudio.live.runtime import Runtime
from robaudio.live.stream import Stream
from robaudio.monitor.access import Access


class MonitoredStream(Stream):
    def __init__(self, runtime: Runtime) -> None:
        if not importlib.util.find_spec("aiohttp"):
            raise ValueError("`monitor` needs robaudio's extra of that name: pip install aiohttp")
        from robaudio.monitor.server import Server

        access = Access(runtime.routing.monitor)  # a port in use is refused before any device opens
        try:
            super().__init__(runtime)
        except BaseException:
            access.socket.close()
            raise
        # Not one of the runtime's threads, whose failure would end the stream.
        serving = Server(self, runtime, access).run()
        thread = threading.Thread(
            target=asyncio.run, args=[serving], name="robaudio-monitor", daemon=True
        )
        thread.start()
        self._writers.append(thread)
        self.monitor_url = access.url
        exposed = "" if access.is_loopback else " (unencrypted: use it on a network that you trust)"
        logging.getLogger("robaudio").warning(f"the monitor is at {access.url}{exposed}")
