"""The live page's server. It only reads what the hop loop has left, so it cannot delay it."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import WSMsgType, web

from robaudio.live.runtime import Runtime
from robaudio.live.stream import Stream
from robaudio.monitor import downloads
from robaudio.monitor.access import Access
from robaudio.monitor.document import document
from robaudio.monitor.feed import Feed

MOST_PAGES = 8
_SEND_BUFFER = 1 << 16  # bytes; the system would queue minutes of frames for a slow page
_HEARTBEAT = 20.0  # s; a page that then gives no answer within half of that is dropped
_END_POLL = 0.25  # s
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Page:
    """One open page. It is sent the newest frames as fast as it takes them."""

    def __init__(self, socket: web.WebSocketResponse, stream: Stream, feed: Feed) -> None:
        self._socket, self._stream, self._feed = socket, stream, feed
        self._listens_to: str | None = None

    async def send(self) -> None:
        async with contextlib.aclosing(self._feed.frames()) as frames:
            with contextlib.suppress(ConnectionError):
                async for frame in frames:
                    await self._socket.send_str(frame.text)
                    if self._listens_to and frame.chunks and not self._stream.muted:
                        await self._socket.send_bytes(frame.audio(self._listens_to))

    async def receive(self) -> None:
        async for message in self._socket:
            if message.type is WSMsgType.TEXT:
                with contextlib.suppress(ValueError, TypeError):  # no page of ours sent it
                    self._obey(**json.loads(message.data))

    def _obey(self, **command: Any) -> None:
        if "listen" in command and command["listen"] in (None, "raw", "cleaned"):
            self._listens_to = command["listen"]
        if "direction" in command:
            self._stream.steer(command["direction"], self._stream.controls.width)
        if "ignore" in command:
            self._stream.ignore(command["ignore"])
        if isinstance(command.get("muted"), bool):
            self._stream.muted = command["muted"]


class Server:
    def __init__(self, stream: Stream, runtime: Runtime, access: Access) -> None:
        self._stream, self._ended, self._access = stream, runtime.ended, access
        self._feed, self._document = Feed(runtime, stream.start_time), document("live")
        self._connections: set[asyncio.Transport] = set()

    async def run(self) -> None:
        """Serve until the stream ends."""
        application = web.Application(middlewares=[self._guard])
        application.add_routes(
            [
                web.get("/", self._page),
                web.get("/socket", self._socket),
                web.get("/utterances/{name}.wav", self._utterance),
                web.get("/last", self._last),
            ]
        )
        # An access log would hold the token.
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=_END_POLL)
        await runner.setup()
        try:
            await web.SockSite(runner, self._access.socket).start()
            while not self._ended.is_set():
                await asyncio.sleep(_END_POLL)
        finally:
            for connection in self._connections:
                connection.abort()
            await runner.cleanup()

    @web.middleware
    async def _guard(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        token, headers = request.query.get("token", ""), request.headers
        if self._access.admits(token, headers.get("Host", ""), headers.get("Origin")):
            response = await handler(request)
        else:
            response = web.Response(
                status=403, text="Open the whole address that robaudio printed."
            )
        response.headers.update(_HEADERS)
        return response

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(text=self._document, content_type="text/html")

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        connection = request.transport
        if connection is None or len(self._connections) >= MOST_PAGES:
            return web.Response(status=503, text=f"{MOST_PAGES} pages are open already")
        connection.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER
        )
        response = web.WebSocketResponse(heartbeat=_HEARTBEAT, compress=False, max_msg_size=1 << 14)
        await response.prepare(request)
        page = _Page(response, self._stream, self._feed)
        self._connections.add(connection)
        sending = asyncio.create_task(page.send())
        sending.add_done_callback(lambda _: connection.abort())
        try:
            await page.receive()
        finally:
            self._connections.discard(connection)
            sending.cancel()
        return response

    async def _utterance(self, request: web.Request) -> web.Response:
        utterance = self._feed.utterances.get(request.match_info["name"])
        if utterance is None:
            return web.Response(status=404, text="that utterance is no longer kept")
        return web.Response(body=downloads.utterance_file(utterance), content_type="audio/wav")

    async def _last(self, _: web.Request) -> web.Response:
        try:
            name, content = await asyncio.to_thread(downloads.last_seconds, self._stream)
        except (ValueError, OSError) as error:
            return web.Response(status=409, text=str(error))
        disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
        return web.Response(body=content, content_type="application/zip", headers=disposition)
