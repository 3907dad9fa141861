"""The node on a virtual microphone, heard by real rclpy programs in other processes."""

import contextlib
import dataclasses
import math
import re
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import ros_wheels
from machines import LAPTOP, ROBOT, launched, robot_and_laptop
from scipy import signal as dsp
from virtual_audio import virtual_audio

from robaudio import simulation
from robaudio.core.settings import Settings

pytestmark = pytest.mark.skipif(
    not ros_wheels.MESSAGES.exists(), reason="no ROS: install it with tests/ros/ros_wheels.py"
)

RATE, SPACING, MOUNTING, AZIMUTH = 16000, 0.06, 90, 50
ROOT = Path(__file__).parents[2]
STAMPED, VECTOR = "audio_common_msgs.msg.AudioStamped", "geometry_msgs.msg.Vector3Stamped"
DIAGNOSTICS, ARRAY = "diagnostic_msgs.msg.DiagnosticArray", "std_msgs.msg.Int16MultiArray"
MARKER, MARKERS = "visualization_msgs.msg.Marker", "visualization_msgs.msg.MarkerArray"
OK, ERROR = [0], [2]


def launch_command(**given):
    node, arguments = launched(ROOT / "robaudio/ros/robaudio.launch.xml", **given)
    script = f'{node.get("exec")} = "robaudio.ros.__main__:main"'
    assert script in (ROOT / "pyproject.toml").read_text()
    return arguments


def parameters(**values):
    return [word for name, value in values.items() for word in ("-p", f"{name}:={value}")]


def seconds(header):
    return header["stamp"]["sec"] + 1e-9 * header["stamp"]["nanosec"]


def pcm(messages):
    return np.concatenate([message["audio"]["audio_data"]["int16_data"] for message in messages])


def likeness(heard, sent):
    """The best normalised correlation of `sent` with any stretch of `heard`."""
    heard, sent = np.asarray(heard, float), np.asarray(sent, float)
    if len(heard) < len(sent) or not heard.any():
        return 0.0
    products = dsp.correlate(heard, sent, "valid")
    best = products.argmax()
    return (
        products[best] / np.linalg.norm(sent) / (np.linalg.norm(heard[best:][: len(sent)]) + 1e-9)
    )


def status(message):
    (only,) = message["status"]
    return only | {pair["key"]: pair["value"] for pair in only["values"]}


def tone(rate, duration=0.3):
    return 0.3 * np.sin(2 * np.pi * 1000 * np.arange(round(duration * rate)) / rate)


def wait_for_tone(program, played, duration=0.3):
    program.until(lambda: likeness(played(), tone(RATE, duration / 2)) > 0.99)
    assert np.abs(played()).max() == pytest.approx(0.3, abs=0.05)


@pytest.fixture(scope="module")
def world():
    with robot_and_laptop() as (robot, laptop), virtual_audio() as audio:
        yield SimpleNamespace(robot=robot, laptop=laptop, audio=audio)


@pytest.fixture(scope="module")
def scene(speech):
    """One sentence of 3 s."""
    room, positions = simulation.Room(rt60=0.2), simulation.pair(SPACING)
    voice, rng = np.pad(speech[-3 * RATE :], RATE // 4), np.random.default_rng(0)
    return simulation.scene(rng, voice, snr=30, azimuth=AZIMUTH, room=room, positions=positions)


def started(node):
    node.until(lambda: "audio is" in node.log)
    return node


@pytest.fixture(scope="class")
def node(world):
    settings = parameters(device="microphone", spacing=SPACING, mounting=MOUNTING, gain=0)
    settings += parameters(monitor="true")
    open_wide = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_STATIC_PEERS": LAPTOP}
    arguments = *launch_command(), *settings
    with world.robot.node(*arguments, audio_package="mgonzs13", **open_wide) as node:
        yield started(node)


@pytest.fixture(scope="class")
def outsider(world, node):
    with world.laptop.probe("/hearing", "mgonzs13", ROS_STATIC_PEERS=ROBOT) as probe:
        probe.subscribe(STAMPED, "audio")
        probe.subscribe(DIAGNOSTICS, "/diagnostics")
        yield probe


@pytest.fixture(scope="class")
def probe(world, node, outsider):
    """It starts late, and with ROS's default discovery."""
    with world.robot.probe("/hearing", "mgonzs13") as probe:
        probe.subscribe("std_msgs.msg.Bool", "speaking", "latched")
        probe.subscribe("std_msgs.msg.Header", "speech_start")
        probe.subscribe("std_msgs.msg.Header", "speech_end")
        probe.subscribe("std_msgs.msg.Float32", "speech_probability")
        probe.subscribe("std_msgs.msg.Float32", "bearing_confidence")
        probe.subscribe(VECTOR, "bearing")
        probe.subscribe(DIAGNOSTICS, "/diagnostics")
        probe.subscribe(STAMPED, "audio")
        probe.next("audio")
        probe.next("/diagnostics", after=0)
        yield probe


def say(world, probe, audio):
    """The messages that cover it."""
    first = len(probe.heard["audio"])
    world.audio.play(audio).wait()
    end = time.time() + 0.1
    probe.next("audio", lambda message: seconds(message["header"]) > end)
    return probe.heard["audio"][first:]


class TestWithWhisperRosMessages:
    """One node, started as the launch file does in an environment that is open to the network."""

    def test_a_late_subscriber_gets_the_speech_its_activity_and_its_bearing(
        self, world, probe, scene
    ):
        assert probe.next("speaking", after=0)["data"] is False
        messages = say(world, probe, scene.mixture)
        end, start = probe.next("speech_end", after=0), probe.heard["speech_start"][0]

        for message in messages:
            assert message["audio"]["info"] == {
                "format": 8,
                "channels": 1,
                "rate": RATE,
                "chunk": 512,
            }
            assert len(pcm([message])) == 512
            assert message["header"]["frame_id"] == start["frame_id"] == "base_link"
        assert likeness(pcm(messages), scene.target[RATE // 2 : RATE + RATE // 2]) > 0.8

        loudness = np.array([np.abs(pcm([message])).max() for message in messages])
        onset = seconds(messages[np.argmax(loudness > 0.2 * loudness.max())]["header"])
        assert seconds(start) == pytest.approx(onset, abs=0.5)
        assert seconds(end) > onset + 1
        probe.until(
            lambda: [m["data"] for m in probe.heard["speaking"][:3]] == [False, True, False]
        )
        assert max(message["data"] for message in probe.heard["speech_probability"]) > 0.8

        bearings = probe.heard["bearing"]
        x, y, z = np.median([list(message["vector"].values()) for message in bearings], axis=0)
        assert math.degrees(math.atan2(y, x)) == pytest.approx(MOUNTING + AZIMUTH, abs=15)
        assert (math.hypot(x, y), z) == pytest.approx((1, 0), abs=0.02)
        assert seconds(bearings[0]["header"]) > seconds(start) - 0.05
        assert 0.2 < max(message["data"] for message in probe.heard["bearing_confidence"]) <= 1

    def test_stamps_are_capture_times_even_if_the_node_stalls(self, node, probe):
        first = len(probe.heard["audio"])
        node.process.send_signal(signal.SIGSTOP)
        time.sleep(0.8)
        resumed = time.time()
        node.process.send_signal(signal.SIGCONT)
        probe.next("audio", lambda message: seconds(message["header"]) > resumed)

        messages = probe.heard["audio"][first:]
        stamps = np.array([seconds(message["header"]) for message in messages])
        received = np.array([message["received"] for message in messages])
        assert np.all(stamps < received)
        assert np.sum((received > resumed) & (stamps < resumed - 0.3)) >= 5
        assert np.median(np.diff(stamps)) == pytest.approx(0.032, abs=0.001)

    def test_steering_is_in_the_robots_frame(self, world, node, probe, scene):
        def steer(frame="base_link", **vector):
            probe.publish(VECTOR, "steer", {"header": {"frame_id": frame}, "vector": vector})

        def energy_when_steered(degrees):
            steer(x=2 * math.cos(math.radians(degrees)), y=2 * math.sin(math.radians(degrees)))
            probe.next("/diagnostics", lambda m: status(m)["steering"] == f"{degrees:.1f} degrees")
            heard = pcm(say(world, probe, scene.mixture[RATE // 2 : 2 * RATE]))
            band = dsp.butter(4, (1400, 2400), "bandpass", fs=RATE, output="sos")  # has the null
            return np.sum(dsp.sosfilt(band, heard) ** 2)

        assert energy_when_steered(MOUNTING + AZIMUTH) > 2 * energy_when_steered(MOUNTING - AZIMUTH)
        steer("camera_optical", x=1.0)
        node.until(lambda: "transform it from 'camera_optical' to 'base_link'" in node.log)
        steer(x=math.nan)
        steer()
        probe.next("/diagnostics", lambda message: status(message)["steering"] == "the talker")

    def test_muting_leaves_only_zeros(self, world, probe, scene):
        assert probe.call("std_srvs.srv.SetBool", "mute", data=True)["success"]
        muted = time.time()
        probe.next("audio", lambda message: seconds(message["header"]) > muted)
        assert not pcm(say(world, probe, scene.mixture[RATE : 2 * RATE])).any()
        probe.next("/diagnostics", lambda message: status(message)["message"] == "muted")
        probe.call("std_srvs.srv.SetBool", "mute", data=False)
        assert pcm(say(world, probe, scene.mixture[RATE : RATE + RATE // 2])).any()

    def test_it_plays_until_told_to_stop_and_survives_a_bad_message(self, world, node, probe):
        def play(samples, **info):
            audio = {"audio_data": {"float32_data": samples.tolist()}, "info": info}
            probe.publish(STAMPED, "play", {"audio": audio})

        played = world.audio.record()
        play(tone(RATE), format=1, channels=1, rate=0)
        node.until(lambda: "ignored a message on play: the sample rate must be" in node.log)
        play(tone(8000, 20), format=1, channels=1, rate=8000)
        wait_for_tone(node, played)
        assert probe.call("std_srvs.srv.Trigger", "stop_playing")["success"]
        node.until(lambda: not played()[-RATE // 4 :].any())
        assert np.count_nonzero(played()) < 15 * RATE

    def test_every_setting_is_a_described_read_only_parameter(self, probe):
        fields = dataclasses.fields(Settings)
        names = [field.name for field in fields]
        answer = probe.call(
            "rcl_interfaces.srv.DescribeParameters", "robaudio/describe_parameters", names=names
        )
        described = [(each["description"], each["read_only"]) for each in answer["descriptors"]]
        assert described == [(field.metadata["meaning"], True) for field in fields]
        answer = probe.call(
            "rcl_interfaces.srv.GetParameters", "robaudio/get_parameters", names=["spacing", "mode"]
        )
        spacing, mode = answer["values"]
        assert (spacing["double_value"], mode["string_value"]) == (SPACING, "asr")

    def test_the_monitors_page_is_at_the_address_in_the_log(self, world, node):
        (address,) = re.findall(r"http://127\.0\.0\.1:\S+", node.log)
        fetch = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read())"
        with world.robot.run(sys.executable, "-c", fetch, address, no_proxy="*") as browser:
            assert "<canvas" in browser.process.stdout.read()

    def test_diagnostics_follow_an_unplugged_microphone(self, world, probe):
        world.audio.unplug()
        try:
            gone = status(probe.next("/diagnostics", lambda m: status(m)["level"] == ERROR))
        finally:
            world.audio.plug()
        assert "microphone" in gone["message"]
        probe.next("audio")
        back = status(probe.next("/diagnostics", lambda m: status(m)["level"] != ERROR))
        assert (back["name"], back["hardware_id"]) == ("robaudio: hearing", "microphone")
        assert float(back["lost input (s)"]) > 0.5

    def test_another_machine_hears_nothing_and_the_log_says_how_to_allow_it(
        self, node, probe, outsider
    ):
        outsider.next("ready", after=0)
        assert probe.heard["audio"]
        assert not outsider.heard["audio"] + outsider.heard["/diagnostics"]
        assert re.search("stays on this machine.*--reach network", node.log)

    def test_sigterm_ends_it_quietly(self, node):
        node.process.terminate()
        assert node.process.wait(30) == 0
        assert "Traceback" not in node.log


def yaw(marker):
    turn = marker["pose"]["orientation"]
    return math.degrees(2 * math.atan2(turn["z"], turn["w"]))


def test_tracks_and_utterances_follow_the_heading_and_leave_out_ignored_sectors(world, speech):
    room, positions = simulation.Room(rt60=0.2), simulation.pair(SPACING)
    voice, rng = np.pad(speech[-3 * RATE : -RATE], RATE // 4), np.random.default_rng(0)
    left, right = (
        simulation.scene(rng, voice, snr=30, azimuth=azimuth, room=room, positions=positions)
        for azimuth in (40, -40)
    )
    settings = parameters(device="microphone", spacing=SPACING, gain=0, talkers=3, ignore="[10,70]")
    with (
        world.robot.node("--ros-args", *settings, audio_package="mgonzs13") as node,
        world.robot.probe(audio_package="mgonzs13") as probe,
    ):
        probe.subscribe(MARKERS, "tracks")
        probe.subscribe(MARKER, "utterance_talker")
        probe.subscribe(STAMPED, "utterance")
        probe.subscribe(DIAGNOSTICS, "/diagnostics")
        started(node)
        probe.next("/diagnostics", lambda m: status(m)["ignored"] == "10.0 to 70.0 degrees")

        def states_near(azimuth):
            markers = [each for message in probe.heard["tracks"] for each in message["markers"]]
            return {(m["id"], m["text"]) for m in markers if abs(yaw(m) - azimuth) < 15}

        world.audio.play(np.concatenate([left.mixture, right.mixture])).wait()
        said, who = probe.next("utterance", after=0), probe.next("utterance_talker", after=0)
        assert said["header"] == who["header"]
        assert yaw(who) == pytest.approx(-40, abs=15)
        assert likeness(pcm([said]), right.target[RATE // 2 : RATE + RATE // 2]) > 0.8
        assert (who["id"], "speaking") in states_near(-40)
        assert {state for _, state in states_near(40)} == {"ignored"}

        probe.publish("std_msgs.msg.Float64MultiArray", "ignore", {"data": [110.0, 160.0]})
        node.until(lambda: "ignored a message on ignore: give pairs of angles in rad" in node.log)
        probe.publish("std_msgs.msg.Float64MultiArray", "ignore", {"data": [2.0, 2.5]})
        probe.publish("std_msgs.msg.Float64", "heading", {"data": math.pi / 2})
        wanted = {"ignored": "114.6 to 143.2 degrees", "heading": "90.0 degrees"}
        probe.next("/diagnostics", lambda message: wanted.items() <= status(message).items())
        world.audio.play(right.mixture)  # at the array's right, which now faces the robot's left
        assert yaw(probe.next("utterance_talker", after=1)) == pytest.approx(50, abs=15)


def test_the_echo_of_what_it_plays_is_cancelled_and_starts_no_speech(world, speech):
    settings = parameters(device="microphone", speaker="microphone_feed", buffer=0.1, gain=0)
    with (
        world.robot.node("--ros-args", *settings, audio_package="mgonzs13") as node,
        world.robot.probe(audio_package="mgonzs13") as probe,
    ):
        probe.subscribe("std_msgs.msg.Header", "speech_start")
        probe.subscribe(STAMPED, "audio")
        started(node), probe.next("audio")
        voice, played = np.rint(32767 * speech[: 7 * RATE]).astype(int), time.time()
        info = {"format": 8, "channels": 1, "rate": RATE}
        audio = {"audio_data": {"int16_data": voice.tolist()}, "info": info}
        microphone = world.audio.record("feed.monitor")
        room = world.audio.play(np.random.default_rng(0).normal(0, 1e-3, (9 * RATE, 2)))
        probe.publish(STAMPED, "play", {"audio": audio})
        room.wait()
        late = [m for m in probe.heard["audio"] if 4 < seconds(m["header"]) - played < 7]
        assert probe.heard["speech_start"] == []
    assert microphone()[-6 * RATE :].std() > 0.3 * speech.std()
    assert pcm(late).std() < 0.03 * voice[4 * RATE :].std()


def test_ros_drivers_messages_tell_a_late_subscriber_their_format(world, speech):
    kind, info = "audio_common_msgs.msg.AudioDataStamped", "audio_common_msgs.msg.AudioInfo"
    settings = parameters(device="microphone", suppressor="none", gain=0, frame_id="head")
    with contextlib.ExitStack() as stack:
        node = world.robot.node("--ros-args", *settings, audio_package="ros-drivers")
        started(stack.enter_context(node))
        probe = stack.enter_context(world.robot.probe(audio_package="ros-drivers"))
        probe.subscribe(info, "audio_info", "latched")
        probe.subscribe(kind, "audio")
        form = probe.next("audio_info", after=0)
        assert (form["channels"], form["sample_rate"], form["sample_format"]) == (1, RATE, "S16LE")
        assert probe.next("audio")["header"]["frame_id"] == "head"

        def heard():
            data = b"".join(bytes(message["audio"]["data"]) for message in probe.heard["audio"][:])
            return np.frombuffer(data, "<i2")

        words = speech[RATE : RATE + RATE // 2]
        world.audio.play(np.stack([words, np.roll(words, 1)], axis=1))
        probe.until(lambda: likeness(heard(), words[2000:6000]) > 0.95)

        form = {
            "channels": 2,
            "sample_rate": 22050,
            "sample_format": "F32LE",
            "coding_format": "wave",
        }
        probe.publish(info, "play_info", form, "latched")
        node.until(lambda: "22050 Hz" in node.log)
        played, data = world.audio.record(), tone(22050).repeat(2).astype("<f4").tobytes()
        probe.publish(kind, "play", {"audio": {"data": list(data)}})
        wait_for_tone(node, played)


def test_after_opting_in_another_machine_hears_and_is_heard(world):
    """Also the plain arrays of a robot without audio_common_msgs, and best-effort peers."""
    qos = {"qos_overrides./hearing/play.subscription.reliability": "best_effort"}
    arguments = launch_command(reach="network", audio="/audio/in")
    arguments += parameters(device="microphone", **qos)
    with (
        world.robot.node(*arguments) as node,
        world.laptop.probe("/hearing", ROS_STATIC_PEERS=ROBOT) as probe,
    ):
        assert "can hear the microphone" in started(node).log
        probe.subscribe(ARRAY, "/audio/in", "sensor")
        message = probe.next("/audio/in")
        assert message["layout"]["dim"][0]["label"] == "16000 Hz"
        assert len(message["data"]) == 512

        played, samples = world.audio.record(), np.rint(32767 * tone(24000)).astype(int).tolist()
        message = {"layout": {"dim": [{"label": "24000 Hz"}]}, "data": samples}
        for _ in range(100):  # best effort: the first may leave before the node is looking
            probe.publish(ARRAY, "play", message, "sensor")
            time.sleep(0.3)
            if played().any():
                break
        wait_for_tone(node, played)


@pytest.mark.parametrize(
    ("given", "line"),
    [
        (parameters(spaceing=0.05), "unknown setting 'spaceing': use spacing"),
        (parameters(device=3), "device must be text, not 3"),
        (parameters(device="kinect", wait=0), "kinect"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
    ],
)
def test_a_bad_parameter_ends_it_with_one_line(world, given, line):
    with world.robot.node("--ros-args", *given) as node:
        assert node.process.wait(180) == 1
        assert "Traceback" not in node.log
        assert line in node.log.splitlines()[-1]
