"""Where the monitor listens and whom it admits. Any web page can reach localhost."""

import contextlib
import errno
import ipaddress
import os
import re
import secrets
import socket
from urllib.parse import urlsplit

DEFAULT_PORT = 8765
TOKEN_VARIABLE = "ROBAUDIO_MONITOR_TOKEN"

_LOOPBACK = "127.0.0.1"
_LOOPBACK_NAMES = {_LOOPBACK, "localhost", "::1"}
_EVERYWHERE = ("0.0.0.0", "::")
_PLACE = re.compile(r"(?:(?P<host>[\w.-]+):|\[(?P<ipv6>[0-9a-fA-F:]+)\]:)?(?P<port>\d{1,5})", re.A)


def parse_place(monitor: object) -> tuple[str, int | None]:
    """The host and port that a `monitor` keyword asks for; no port for the default."""
    if monitor is True or monitor == "true":
        return _LOOPBACK, None
    found = _PLACE.fullmatch(str(monitor))
    if not found or int(found["port"]) > 65535:
        raise ValueError(f"`monitor` takes a port up to 65535, or ADDRESS:PORT, not {monitor!r}")
    return (found["host"] or found["ipv6"] or _LOOPBACK).lower(), int(found["port"])


def _bind(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server((host, DEFAULT_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        reasons = {errno.EADDRINUSE: "that port is in use", errno.EACCES: "that port needs root"}
        reason = reasons.get(error.errno or 0, "this computer has no such address")
        raise OSError(f"cannot serve at {host}:{port}, as {reason}: change `monitor`") from error


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[\w-]{20,}", token, re.A):
        raise ValueError(f"{TOKEN_VARIABLE} must be 20 or more random letters and digits")
    return token


class Access:
    """A listening socket, and the checks of every request that comes to it."""

    def __init__(self, monitor: object) -> None:
        (self._host, port), self._token = parse_place(monitor), _token()
        self.socket = _bind(self._host, port)

    @property
    def url(self) -> str:
        host = socket.gethostname() if self._host in _EVERYWHERE else self._host
        host = f"[{host}]" if ":" in host else host
        return f"http://{host}:{self.socket.getsockname()[1]}/?token={self._token}"

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback

    def admits(self, token: str, host: str, origin: str | None) -> bool:
        """Browsers send no `origin` when they open a page, but always with a socket."""
        has_token = secrets.compare_digest(token.encode(errors="replace"), self._token.encode())
        return has_token and self._is_ours(host) and origin in (None, f"http://{host}")

    def _is_ours(self, host: str) -> bool:
        """Not a stranger's name that was pointed here. Any port will do, as a tunnel's differs."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if "@" not in host and name in {*_LOOPBACK_NAMES, self._host}:
                return True
            own = socket.gethostname().lower()
            is_own = name in (own, f"{own}.local") or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
        return is_own and self._host in _EVERYWHERE
