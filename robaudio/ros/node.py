"""A live stream as a ROS 2 node. Angles follow REP 103: x is ahead and y is to the left."""

import contextlib
import logging
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Vector3, Vector3Stamped
from rclpy.clock import Clock
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from std_msgs.msg import Bool, Float32, Header
from std_srvs.srv import SetBool, Trigger

from robaudio.core.chunks import Event
from robaudio.files.outputs import printable
from robaudio.live import listen
from robaudio.live.stream import Stream
from robaudio.ros import diagnostics
from robaudio.ros.audio import LATCHED, AudioTopics, installed_audio_topics
from robaudio.ros.packets import CaptureClock, Packets
from robaudio.ros.parameters import declare_parameters
from robaudio.ros.player import Player
from robaudio.ros.reach import ALONE, NOTICES, check_confined, confine

_DEPTH = 10
_REPORT_INTERVAL = 1.0  # s
_REPEAT_AFTER = 5.0  # s between warnings about a topic that keeps getting bad messages
_DISCOVERY_TIME = 3.0  # s, after which the machine's other nodes must have answered
_log = logging.getLogger("robaudio")


class Outputs:
    """All that the node hears, stamped with the time at which it was captured."""

    def __init__(self, node: Node, stream: Stream, frame_id: str, audio: AudioTopics) -> None:
        self._stream, self._frame_id, self._audio = stream, frame_id, audio
        self._packets, self._clock, self._in_speech = Packets(), CaptureClock(), False
        self._speaking = node.create_publisher(Bool, "speaking", LATCHED)
        self._start = node.create_publisher(Header, "speech_start", _DEPTH)
        self._end = node.create_publisher(Header, "speech_end", _DEPTH)
        self._probability = node.create_publisher(Float32, "speech_probability", _DEPTH)
        self._bearing = node.create_publisher(Vector3Stamped, "bearing", _DEPTH)
        self._confidence = node.create_publisher(Float32, "bearing_confidence", _DEPTH)
        self._speaking.publish(Bool(data=False))

    def publish_until_closed(self) -> None:
        for chunk in self._stream:
            self._clock.observe(self._stream.time, self._stream.unix_time(0.0))
            for packet in self._packets.add(chunk):
                self._audio.publish(self._header(packet.time), packet.pcm16)
                self._probability.publish(Float32(data=packet.speech_probability))
            for event in chunk.events:
                self._publish_event(event)

    def _publish_event(self, event: Event) -> None:
        header, kind = self._header(event["time"]), event["type"]
        deafened = event.get("state") == "lost" and event.get("kind") == "input"
        if kind == "bearing":
            yaw = math.radians(event["azimuth"])
            vector = Vector3(x=math.cos(yaw), y=math.sin(yaw))
            self._confidence.publish(Float32(data=event["confidence"]))
            self._bearing.publish(Vector3Stamped(header=header, vector=vector))
            self._set_in_speech(True, header)  # speech may go on across a lost device
        elif kind in ("speech_start", "speech_end") or deafened:
            self._set_in_speech(kind == "speech_start", header)

    def _set_in_speech(self, in_speech: bool, header: Header) -> None:
        if in_speech != self._in_speech:
            self._in_speech = in_speech
            (self._start if in_speech else self._end).publish(header)
            self._speaking.publish(Bool(data=in_speech))

    def _header(self, seconds: float) -> Header:
        stamp = Time(nanoseconds=round(1e9 * self._clock.zero) + round(1e9 * seconds))
        return Header(stamp=stamp.to_msg(), frame_id=self._frame_id)


class Controls:
    """Steering, muting and playback in; diagnostics out. All run on the executor's thread."""

    def __init__(self, node: Node, stream: Stream, frame_id: str, device: str) -> None:
        self._node, self._stream, self._frame_id, self._device = node, stream, frame_id, device
        self._lost, self._steered = 0.0, stream.settings.direction
        self._warned_at: dict[str, float] = {}
        self._player = Player(stream, self._refuse_to_play)
        self.audio = installed_audio_topics()(node, self._player.play, self._refuse_to_play)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", _DEPTH)
        node.create_subscription(Vector3Stamped, "steer", self._steer, _DEPTH)
        node.create_service(SetBool, "mute", self._mute)
        node.create_service(Trigger, "stop_playing", self._stop_playing)
        node.create_timer(_REPORT_INTERVAL, self._report, clock=Clock())  # not simulated time

    def _warn(self, topic: str, reason: str) -> None:
        if time.monotonic() >= self._warned_at.get(topic, -math.inf) + _REPEAT_AFTER:
            self._warned_at[topic] = time.monotonic()
            _log.warning("ignored a message on %s: %s", topic, reason)

    def _refuse_to_play(self, reason: str) -> None:
        self._warn("play", reason)

    def _steer(self, message: Vector3Stamped) -> None:
        frame, x, y = message.header.frame_id, message.vector.x, message.vector.y
        if frame not in ("", self._frame_id):
            self._warn("steer", f"transform it from {frame!r} to {self._frame_id!r} first")
        elif not math.isfinite(x + y):
            self._warn("steer", "x and y must be finite")
        else:
            self._steered = math.degrees(math.atan2(y, x)) if x or y else None
            self._stream.steer(self._steered)

    def _mute(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        self._stream.muted = request.data
        return SetBool.Response(success=True, message="muted" if request.data else "listening")

    def _stop_playing(self, *_: object) -> Trigger.Response:
        self._player.stop()
        return Trigger.Response(success=True)

    def _report(self) -> None:
        statistics = self._stream.statistics()
        direction = "the talker" if self._steered is None else f"{self._steered:.1f} degrees"
        status = diagnostics.status(statistics, self._lost, self._stream.muted, steering=direction)
        status.name, status.hardware_id = f"{self._node.get_name()}: hearing", self._device
        self._lost = statistics.lost
        header = Header(stamp=Clock().now().to_msg(), frame_id=self._frame_id)
        self._diagnostics.publish(DiagnosticArray(header=header, status=[status]))


class _RosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(printable(record.getMessage()))


def _start_ros(arguments: Sequence[str]) -> None:
    try:
        # ROS's own signal handlers would pull the context from under the publishing thread.
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise ValueError(f"check what follows --ros-args: {error}") from None


def _warn_if_alone(node: Node) -> None:
    def look() -> None:
        timer.cancel()
        if len(node.get_node_names()) < 2:
            _log.warning(ALONE)

    timer = node.create_timer(_DISCOVERY_TIME, look, clock=Clock())


def run(arguments: Sequence[str], reach: str) -> None:
    """Be the node until KeyboardInterrupt. `reach` is "machine" or "network"."""
    warnings = [] if reach == "network" else confine(rclpy.get_rmw_implementation_identifier())
    with contextlib.ExitStack() as stack:
        _start_ros(arguments)
        stack.callback(rclpy.shutdown)
        node = Node("robaudio", automatically_declare_parameters_from_overrides=True)
        stack.callback(node.destroy_node)
        if reach != "network":
            check_confined()
            _warn_if_alone(node)
        frame_id, keywords = declare_parameters(node)
        handler, logger = _RosLog(node), node.get_logger()
        _log.addHandler(handler)
        stack.callback(_log.removeHandler, handler)
        (logger.warning if reach == "network" else logger.info)(NOTICES[reach])
        for warning in warnings:
            logger.warning(warning)
        logger.info("opening the microphone; the very first start compiles for up to 30 s")

        publishing = stack.enter_context(ThreadPoolExecutor(1))
        stream = stack.enter_context(listen(**keywords))  # closing it ends that thread
        controls = Controls(node, stream, frame_id, keywords.get("device", "default"))
        outputs = Outputs(node, stream, frame_id, controls.audio)
        logger.info(f"audio is {controls.audio.description}")
        published = publishing.submit(outputs.publish_until_closed)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not published.done():
            executor.spin_once(timeout_sec=0.1)
        published.result()
