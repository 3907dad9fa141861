"""The topics of what the node hears."""

import math

from geometry_msgs.msg import Vector3, Vector3Stamped
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Bool, Float32, Header
from visualization_msgs.msg import Marker, MarkerArray

from robaudio.core.chunks import Chunk, Event
from robaudio.core.constants import RATE
from robaudio.live.stream import Stream
from robaudio.ros.audio import DEPTH, LATCHED, AudioTopics
from robaudio.ros.markers import track_markers, utterance_marker
from robaudio.ros.packets import CaptureClock, Packets

_TRACK_INTERVAL = 0.1  # s


class Outputs:
    """All that the node hears, stamped with the time at which it was captured."""

    def __init__(self, node: Node, stream: Stream, frame_id: str, audio: AudioTopics) -> None:
        self._stream, self._frame_id, self._audio = stream, frame_id, audio
        self._packets, self._clock = Packets(), CaptureClock()
        self._speaking = node.create_publisher(Bool, "speaking", LATCHED)
        self._start = node.create_publisher(Header, "speech_start", DEPTH)
        self._end = node.create_publisher(Header, "speech_end", DEPTH)
        self._probability = node.create_publisher(Float32, "speech_probability", DEPTH)
        self._bearing = node.create_publisher(Vector3Stamped, "bearing", DEPTH)
        self._confidence = node.create_publisher(Float32, "bearing_confidence", DEPTH)
        self._tracks = node.create_publisher(MarkerArray, "tracks", DEPTH)
        self._talker = node.create_publisher(Marker, "utterance_talker", DEPTH)
        self._tracks_due, self._tracking = 0.0, False
        self._speaking.publish(Bool(data=False))

    def publish_until_closed(self) -> None:
        for chunk in self._stream:
            self._clock.observe(self._stream.time, self._stream.unix_time(0.0))
            for packet in self._packets.add(chunk):
                self._audio.publish(self._header(packet.time), packet.pcm16)
                self._probability.publish(Float32(data=packet.speech_probability))
            for event in chunk.events:
                self._publish_event(event)
            self._follow_talkers(chunk)

    def _follow_talkers(self, chunk: Chunk) -> None:
        end = chunk.time + chunk.length / RATE
        if chunk.length and end >= self._tracks_due:
            self._tracks_due = end + _TRACK_INTERVAL
            self._publish_tracks(track_markers(self._header(end), chunk))
        for utterance in chunk.utterances:
            header = self._header(utterance.start)
            self._talker.publish(utterance_marker(header, utterance))
            self._audio.publish_utterance(header, utterance.pcm16)

    def _publish_tracks(self, markers: list[Marker]) -> None:
        if markers or self._tracking:  # an empty list says once that the last has gone
            self._tracks.publish(MarkerArray(markers=markers))
        self._tracking = bool(markers)

    def _publish_event(self, event: Event) -> None:
        header, kind = self._header(event["time"]), event["type"]
        if kind == "bearing":
            yaw = math.radians(event["azimuth"])
            vector = Vector3(x=math.cos(yaw), y=math.sin(yaw))
            self._confidence.publish(Float32(data=event["confidence"]))
            self._bearing.publish(Vector3Stamped(header=header, vector=vector))
        elif kind in ("speech_start", "speech_end"):
            (self._start if kind == "speech_start" else self._end).publish(header)
            self._speaking.publish(Bool(data=kind == "speech_start"))
        elif event.get("state") == "lost" and event.get("kind") == "input":
            self._publish_tracks([])

    def _header(self, seconds: float) -> Header:
        stamp = Time(nanoseconds=round(1e9 * self._clock.zero) + round(1e9 * seconds))
        return Header(stamp=stamp.to_msg(), frame_id=self._frame_id)
