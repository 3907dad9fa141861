"""The parts of the node that need no ROS."""

import os
import socket
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from robaudio.core.chunks import Chunk, Hop, to_pcm16
from robaudio.ros.packets import CaptureClock, Packets
from robaudio.ros.reach import check_confined, confine


def chunk(samples, hop, start, probability=1.0):
    hops = np.zeros(len(samples) // hop, Hop.dtype)
    hops["speech"][:, :hop], hops["speech_probability"] = samples.reshape(-1, hop), probability
    return Chunk(hops, hop, start / 16000)


@pytest.mark.parametrize("hop", [64, 256])
def test_chunks_of_any_length_give_the_same_packets(hop):
    rng = np.random.default_rng(hop)
    audio = rng.uniform(-1, 1, 40 * 512).astype(np.float32)
    cuts = [0, *np.sort(rng.integers(0, len(audio) // hop, 30)) * hop]
    packets = Packets()
    pieces = zip(cuts, np.split(audio, cuts[1:]), strict=True)
    made = [packet for start, piece in pieces for packet in packets.add(chunk(piece, hop, start))]
    assert np.array_equal([packet.pcm16 for packet in made], to_pcm16(audio).reshape(40, 512))
    assert [packet.time for packet in made] == pytest.approx(0.032 * np.arange(40))


def test_a_gap_loses_no_audio_and_shows_in_the_times():
    packets, half = Packets(), np.full(768, 0.5, np.float32)
    made = [*packets.add(chunk(half, 256, 0)), *packets.add(chunk(half, 256, 16000))]
    assert [packet.time for packet in made] == [0, 0.032, 1]
    assert [np.count_nonzero(packet.pcm16) for packet in made] == [512, 256, 512]
    assert [packet.speech_probability for packet in made] == [1, 0.5, 1]


def test_the_clock_ignores_late_callbacks_and_follows_drift_and_steps():
    rng, clock = np.random.default_rng(0), CaptureClock()
    times = np.arange(0, 60, 0.016)
    truth = 1e9 + 1e-4 * times + 5.0 * (times > 30)
    errors = []
    for time, zero in zip(times, truth, strict=True):
        clock.observe(time, zero + rng.exponential(0.01))
        errors.append(clock.zero - zero)
    settled = (times > 2) & ~((times > 30) & (times < 32.1))
    assert np.abs(errors)[settled].max() < 0.001


def test_a_middleware_that_cannot_be_confined_is_refused(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(ValueError, match=r"rmw_zenoh_cpp.*--reach network"):
        confine("rmw_zenoh_cpp")


def test_a_discovery_server_is_refused_and_a_profile_warned_of(monkeypatch):
    monkeypatch.setattr(os, "environ", {"ROS_DISCOVERY_SERVER": "127.0.0.1:11811"})
    with pytest.raises(ValueError, match=r"ROS_DISCOVERY_SERVER.*unset it.*--reach network"):
        confine("rmw_fastrtps_cpp")
    monkeypatch.setattr(os, "environ", {"FASTRTPS_DEFAULT_PROFILES_FILE": "wired.xml"})
    (warning,) = confine("rmw_fastrtps_cpp")
    assert "FASTRTPS_DEFAULT_PROFILES_FILE" in warning
    assert "127.0.0.1" in warning


def test_a_socket_that_is_open_to_the_network_is_noticed():
    with socket.socket(type=socket.SOCK_DGRAM) as local, socket.socket(type=local.type) as wide:
        local.bind(("127.0.0.1", 0))
        check_confined()
        wide.bind(("", 0))
        with pytest.raises(OSError, match="open to the network"):
            check_confined()


@pytest.mark.skipif(find_spec("rclpy") is not None, reason="ROS is sourced")
def test_without_ros_one_line_says_what_to_do():
    result = subprocess.run([sys.executable, "-m", "robaudio.ros"], capture_output=True, text=True)
    assert result.returncode == 1
    assert (
        result.stderr == "robaudio: rclpy is missing: source ROS 2's setup.bash (docs/robots.md)\n"
    )
