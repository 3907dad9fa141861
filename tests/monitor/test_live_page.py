"""The page in Chromium, and its server, against live streams on a virtual microphone."""

import asyncio
import concurrent.futures
import http.client
import math
import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile
from virtual_audio import virtual_audio, wait_until

import robaudio
from robaudio.cli import main
from robaudio.monitor import feed
from robaudio.monitor.access import TOKEN_VARIABLE

expect = pytest.importorskip("playwright.sync_api").expect

SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "cm9iYXVkaW8tbW9uaXRvcg==",
}
SPY = """
window.sounds = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (time) {
  sounds.push(this.buffer.getChannelData(0).reduce((most, x) => Math.max(most, x), 0));
  start.call(this, time);
};"""


@pytest.fixture(scope="module")
def devices():
    with virtual_audio(n_channels=6) as devices:
        yield devices


@pytest.fixture
def stream(devices):
    with robaudio.listen("microphone", array="respeaker-usb", gain=0, monitor=0) as stream:
        yield stream


def status_of(stream, path, token=None, **headers):
    url = urlsplit(stream.monitor_url)
    connection = http.client.HTTPConnection(url.netloc, timeout=30)
    connection.request("GET", f"{path}?{url.query if token is None else token}", headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_every_request_needs_the_token_our_host_and_our_origin(stream):
    url = urlsplit(stream.monitor_url)
    assert url.hostname == "127.0.0.1"
    paths = {"/": 200, "/socket": 101, "/utterances/1-1.wav": 404, "/../pyproject.toml": 404}
    for path, status in [*paths.items(), ("/last", None)]:
        usual = SOCKET if path == "/socket" else {}
        for token in ("", "token=", url.query[:-1], url.query + "x", "token=%C3%A9"):
            assert status_of(stream, path, token, **usual) == 403
        for host in ("example.org", "localhost.example.org", "example.org@localhost", "[", ""):
            assert status_of(stream, path, Host=host, **usual) == 403
        for origin in ("http://example.org", "null", "http://127.0.0.1:1"):
            assert status_of(stream, path, Origin=origin, **usual) == 403
        tunnel = {"Host": "localhost:9999", "Origin": "http://localhost:9999"}
        assert status is None or status_of(stream, path, **usual, **tunnel) == status
    stream.close()
    with pytest.raises(ConnectionRefusedError):
        status_of(stream, "/")


def place_in_room(page, azimuth):
    box, angle = page.locator("#room").bounding_box(), math.radians(azimuth)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    return x - 100 * math.sin(angle), y - 100 * math.cos(angle)


def test_it_shows_and_plays_what_is_heard(stream, devices, conversation, page, tmp_path):
    page.add_init_script(SPY)
    player = devices.play(np.tile(conversation[: 9 * 16000], (10, 1)))
    next(stream.utterances())  # a page that opens after the event still shows it
    page.goto(stream.monitor_url)
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#log")).to_contain_text(
        re.compile(r"Talker 1 spoke for \S+ s from [345]\d°")
    )
    assert page.evaluate("sounds") == []
    page.get_by_label("Raw").check()
    wait_until(lambda: page.evaluate("sounds.some((peak) => peak > 0.02)"))
    expect(page.locator("#talkers")).to_contain_text(re.compile(r"Talker 2 at −[5678]\d°"))
    levels = page.locator("#microphones .level")
    expect(levels).to_have_text([re.compile(r"−[234]\d dB")] * 4)
    expect(page.locator("#figures")).to_contain_text(re.compile(r"45.3 mm.*Delay\d+ msLoad[\d.]+%"))

    with page.expect_response(re.compile("/utterances/")) as answer:
        page.locator("#log li", has_text="Talker 1").get_by_role("button").first.click()
    assert answer.value.ok and int(answer.value.headers["content-length"]) > 2 * 2 * 16000

    with page.expect_download() as download:
        page.get_by_role("button", name="Save last 30 s").click()
    stream.muted = True
    expect(levels).to_have_text(["–"] * 4)
    player.kill()
    download.value.save_as(saved := tmp_path / download.value.suggested_filename)
    results = "-o", tmp_path / "out.wav", "--report", tmp_path / "report.html"
    assert main(["enhance", *map(str, (saved, *results))]) == 0
    assert '"in_a_line":false' in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert np.abs(soundfile.read(tmp_path / "out.wav")[0]).max() > 0.02


def test_it_steers_ignores_and_mutes_by_pointer_and_by_keys(stream, page):
    page.goto(stream.monitor_url)
    expect(page.locator("#state")).to_have_text("Live")
    page.mouse.click(*place_in_room(page, 90))
    expect(page.locator("#flags")).to_have_value("--direction 90")
    assert stream.controls.direction == 90
    page.mouse.move(*place_in_room(page, -135))
    page.mouse.down()
    for azimuth in (180, 135):
        page.mouse.move(*place_in_room(page, azimuth))
    page.mouse.up()
    expect(page.locator("#keywords")).to_have_value("direction=90, ignore=[(135, -135)]")
    assert stream.controls.ignore == ((135, -135),)
    page.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()") == "--direction 90 --ignore 135:-135"

    page.get_by_role("button", name="Ignoring").press("Enter")
    stream.steer(-20)  # the program's own steering shows too
    expect(page.locator("#flags")).to_have_value("--direction -20")
    for key in ("ArrowLeft", "Enter", "ArrowRight", "i", "ArrowRight", "ArrowRight", "i"):
        page.locator("#room").press(key)
    expect(page.locator("#flags")).to_have_value("--direction -15 --ignore -30:-20")

    for state, muted in [("Muted", True), ("Live", False)]:
        page.get_by_role("button", name="Mute").press("Space")
        expect(page.locator("#state")).to_have_text(state)
        assert stream.muted == muted


def test_it_says_what_is_away_and_reconnects(devices, page, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "t" * 20)
    hostile = "<img src=x onerror=alert(1)>"
    command = sys.executable, "-m", "robaudio", "live", "--monitor", "--wait", "inf"
    program = devices.spawn(*command, "--input", hostile, stderr=subprocess.PIPE, text=True)
    url = next(filter(None, (re.search(r"http://\S+", line) for line in program.stderr)))[0]
    page.goto(url)
    expect(page.locator("#alert")).to_contain_text(f"Waiting for {hostile}")
    expect(page.locator("#title")).to_have_text(hostile)
    assert page.locator("img").count() == 0
    program.terminate()
    program.wait(30)
    expect(page.locator("#state")).to_have_text("Stream away")

    keywords = {"array": "respeaker-usb", "monitor": urlsplit(url).port}
    with robaudio.listen("microphone", **keywords):
        expect(page.locator("#state")).to_have_text("Live")
        devices.unplug()
        expect(page.locator("#state")).to_have_text("Device away")
        devices.plug()
        expect(page.locator("#state")).to_have_text("Live")
    monkeypatch.delenv(TOKEN_VARIABLE)
    with robaudio.listen("microphone", **keywords):
        expect(page.locator("#alert")).to_contain_text("new token")


def test_a_page_that_stops_reading_loses_frames_and_holds_up_nobody(stream, monkeypatch):
    monkeypatch.setattr(feed, "_MOST_WAITING", 3)
    frames = feed.Feed(stream._runtime, stream.start_time)

    async def watch():
        stalled, lively = frames.frames(), frames.frames()
        await anext(stalled)
        got = [await anext(lively) for _ in range(12)]
        assert [await anext(stalled) for _ in range(3)] == got[-3:]
        await stalled.aclose()
        await lively.aclose()
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == {asyncio.current_task()}  # with no page, nothing runs

    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, watch()).result()


def test_a_dead_page_cannot_keep_the_stream_from_closing(stream):
    url = urlsplit(stream.monitor_url)
    headers = "".join(f"{name}: {value}\r\n" for name, value in SOCKET.items())
    with socket.create_connection((url.hostname, url.port)) as dead:
        dead.sendall(
            f"GET /socket?{url.query} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()
        )
        assert b" 101 " in dead.recv(20)
        stream.close()
        wait_until(lambda: stream.wait(0))
