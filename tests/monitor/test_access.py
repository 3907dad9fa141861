import socket
import sys

import pytest

import robaudio
from robaudio.monitor.access import TOKEN_VARIABLE, Access, parse_place


@pytest.fixture
def open_access():
    opened = []
    yield lambda monitor: opened.append(Access(monitor)) or opened[-1]
    for access in opened:
        access.socket.close()


@pytest.mark.parametrize(
    ("monitor", "place"),
    [
        (True, ("127.0.0.1", None)),
        (1, ("127.0.0.1", 1)),
        ("9000", ("127.0.0.1", 9000)),
        ("Robot.local:80", ("robot.local", 80)),
        ("[::1]:0", ("::1", 0)),
    ],
)
def test_places(monitor, place):
    assert parse_place(monitor) == place


@pytest.mark.parametrize("monitor", ["", "yes", ":9000", "robot", 70000, -1, 80.5, "٩٠٠٠"])
def test_a_bad_place_is_refused_before_any_device_opens(monitor):
    with pytest.raises(ValueError, match="`monitor` takes a port"):
        robaudio.listen("no such device", monitor=monitor)


def test_a_port_in_use_is_refused_but_the_default_gives_way(open_access):
    first, second = open_access(True), open_access(True)
    (host, port), (_, other_port) = first.socket.getsockname(), second.socket.getsockname()
    assert host == "127.0.0.1" and port != other_port
    assert first.url.split("token=")[1] != second.url.split("token=")[1]
    with pytest.raises(OSError, match=f"{port}, as that port is in use"):
        robaudio.listen("no such device", monitor=port)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(ValueError, match="pip install aiohttp"):
        robaudio.listen("no such device", monitor=True)


def test_a_chosen_token_must_be_long(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    with pytest.raises(ValueError, match=TOKEN_VARIABLE):
        Access(0)


def test_on_every_address_it_answers_to_numbers_and_its_own_name_alone(monkeypatch):
    monkeypatch.setattr("robaudio.monitor.access._bind", lambda *_: None)
    monkeypatch.setattr(socket, "gethostname", lambda: "Robot")
    monkeypatch.setenv(TOKEN_VARIABLE, token := "t" * 20)
    hosts = ["192.0.2.7:80", "robot:80", "robot.local:80", "robot.example:80", ""]
    for place, admitted in [("0.0.0.0:80", hosts[:3]), ("192.0.2.7:80", hosts[:1]), (80, [])]:
        assert [host for host in hosts if Access(place).admits(token, host, None)] == admitted
