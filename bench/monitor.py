"""What the live monitor costs the robot: its thread's CPU time, and the process's memory.

Usage: python bench/monitor.py [--seconds 20]
"""

import argparse
import asyncio
import logging
import multiprocessing
import shutil
import sys
import threading
import time
from pathlib import Path

import aiohttp
import numpy as np
import psutil
from measuring import print_table
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from virtual_audio import virtual_audio, wait_until

import robaudio
from robaudio.simulation.demo import CONVERSATION_ARRAY, conversation

CASES = ("no page", "Chromium", "a page that listens", "a page that has stopped reading")
SETTLING = 3.0  # s
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Only those count whose spectrogram has something new at its right edge.
COUNT_PICTURES = """
window.pictures = 0;
let earlier = "";
const clear = CanvasRenderingContext2D.prototype.clearRect;
CanvasRenderingContext2D.prototype.clearRect = function (...area) {
  if (this.canvas.id === "before" && this.canvas.width > 1) {
    const edge = this.getImageData(this.canvas.width - 2, 0, 1, this.canvas.height).data.join();
    pictures += edge !== earlier;
    earlier = edge;
  }
  clear.apply(this, area);
};"""


async def be_a_page(url, case, frames):
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(url.replace("/?", "/socket?")) as socket,
    ):
        frames.value = 1  # it has begun; only a browser draws any
        if "stopped" in case:
            time.sleep(1e6)
        await socket.send_json({"listen": "raw"})
        async for _ in socket:
            pass


def run_page(url, case, frames):
    if case != "Chromium":
        return asyncio.run(be_a_page(url, case, frames))
    with sync_playwright() as driver:
        flags = [*OFFLINE, "--disable-gpu", "--disable-quic"]
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        page.add_init_script(COUNT_PICTURES)
        page.goto(url)
        while True:
            frames.value = page.evaluate("pictures")
            time.sleep(0.2)


def measure(case, devices, sound, seconds):
    context = multiprocessing.get_context("spawn")
    frames, process = context.Value("i"), psutil.Process()
    with robaudio.listen("microphone", array=CONVERSATION_ARRAY, monitor=0) as stream:
        [thread] = [each for each in threading.enumerate() if each.name == "robaudio-monitor"]
        page = context.Process(target=run_page, args=(stream.monitor_url, case, frames))
        if case != "no page":
            page.start()
            wait_until(lambda: frames.value)
        player, clock = devices.play(sound), time.pthread_getcpuclockid(thread.ident)
        time.sleep(SETTLING)
        readings = []
        for pause in (seconds, 0):
            readings.append([time.clock_gettime(clock), frames.value, process.memory_info().rss])
            time.sleep(pause)
        player.kill()
        if page.is_alive():
            page.kill()
        cpu, drawn, grown = np.diff(readings, axis=0)[0]
        lost = stream.statistics().lost
    return (
        case,
        f"{cpu / seconds:.2%}",
        f"{drawn / seconds:.1f}" if case == "Chromium" else "",
        f"{grown / 1e6:.1f}",
        f"{lost:.2f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    seconds = parser.parse_args().seconds
    logging.getLogger("robaudio").setLevel(logging.ERROR)
    sound = np.tile(conversation(), (int(seconds) // 20 + 2, 1))
    with virtual_audio(n_channels=sound.shape[1]) as devices:
        print_table(
            ["with", "of a core", "new pictures a second", "memory grown, MB", "input lost, s"],
            (measure(case, devices, sound, seconds) for case in CASES),
        )


if __name__ == "__main__":
    main()
