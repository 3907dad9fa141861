"""The topics and services that direct the node, and its diagnostics."""

import logging
import math
import time

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Vector3Stamped
from rclpy.clock import Clock
from rclpy.node import Node
from std_msgs.msg import Float64, Float64MultiArray, Header
from std_srvs.srv import SetBool, Trigger

from robaudio.live.stream import Stream
from robaudio.ros import diagnostics
from robaudio.ros.audio import DEPTH, installed_audio_topics
from robaudio.ros.player import Player

_REPORT_INTERVAL = 1.0  # s
_REPEAT_AFTER = 5.0  # s between warnings about a topic that keeps getting bad messages
_log = logging.getLogger("robaudio")


class Controls:
    """Steering, muting and playback in; diagnostics out. All run on the executor's thread."""

    def __init__(self, node: Node, stream: Stream, frame_id: str, device: str) -> None:
        self._node, self._stream, self._frame_id, self._device = node, stream, frame_id, device
        self._lost = 0.0
        self._warned_at: dict[str, float] = {}
        self._player = Player(stream, self._refuse_to_play)
        self.audio = installed_audio_topics()(node, self._player.play, self._refuse_to_play)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", DEPTH)
        node.create_subscription(Vector3Stamped, "steer", self._steer, DEPTH)
        node.create_subscription(Float64, "heading", self._set_heading, 1)  # only the latest counts
        node.create_subscription(Float64MultiArray, "ignore", self._ignore, DEPTH)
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
            self._stream.steer(math.degrees(math.atan2(y, x)) if x or y else None)

    def _set_heading(self, message: Float64) -> None:
        if math.isfinite(message.data):
            self._stream.set_heading(math.degrees(math.remainder(message.data, math.tau)))
        else:
            self._warn("heading", "it must be a finite number of radians")

    def _ignore(self, message: Float64MultiArray) -> None:
        angles = [round(math.degrees(angle), 4) for angle in message.data]
        if len(angles) % 2 or not all(abs(angle) <= 360 for angle in angles):
            self._warn("ignore", "give pairs of angles in radians, each within a whole turn of 0")
        else:
            self._stream.ignore(list(zip(angles[::2], angles[1::2], strict=True)))

    def _mute(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        self._stream.muted = request.data
        return SetBool.Response(success=True, message="muted" if request.data else "listening")

    def _stop_playing(self, *_: object) -> Trigger.Response:
        self._player.stop()
        return Trigger.Response(success=True)

    def _report(self) -> None:
        statistics, now = self._stream.statistics(), self._stream.controls
        sectors = (f"{first:.1f} to {last:.1f} degrees" for first, last in now.ignore or ())
        status = diagnostics.status(
            statistics,
            self._lost,
            now.muted,
            steering="the talker" if now.direction is None else f"{now.direction:.1f} degrees",
            heading=f"{now.heading:.1f} degrees",
            ignored=", ".join(sectors),
        )
        status.name, status.hardware_id = f"{self._node.get_name()}: hearing", self._device
        self._lost = statistics.lost
        header = Header(stamp=Clock().now().to_msg(), frame_id=self._frame_id)
        self._diagnostics.publish(DiagnosticArray(header=header, status=[status]))
