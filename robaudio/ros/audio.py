"""Audio as ROS messages. Two unrelated packages are called audio_common_msgs; either will do."""

import array
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions
from std_msgs.msg import Header, Int16MultiArray, MultiArrayDimension

from robaudio.core.constants import RATE

DEPTH = 10  # messages, for topics other than audio
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_OUT_DEPTH = 64  # two seconds
_IN_DEPTH = 1000  # a synthesiser may send a whole answer at once

Samples = NDArray[Any]  # interleaved


class AudioTopics:
    """Publishes `audio` and `utterance`, and subscribes to `play`, in the messages of a subclass.

    `play` receives (samples, channels) and their rate; `refuse` hears why a message was not played.
    """

    description: str
    message_type: Any

    def __init__(
        self, node: Node, play: Callable[[Samples, int], None], refuse: Callable[[str], None]
    ) -> None:
        self._play, self._refuse = play, refuse
        options = {"qos_overriding_options": QoSOverridingOptions.with_default_policies()}
        self._publisher = node.create_publisher(self.message_type, "audio", _OUT_DEPTH, **options)
        self._utterances = node.create_publisher(self.message_type, "utterance", DEPTH)
        node.create_subscription(self.message_type, "play", self._receive, _IN_DEPTH, **options)
        self._set_up(node)

    def publish(self, header: Header, pcm16: NDArray[np.int16]) -> None:
        self._publisher.publish(self._encode(header, pcm16))

    def publish_utterance(self, header: Header, pcm16: NDArray[np.int16]) -> None:
        self._utterances.publish(self._encode(header, pcm16))

    def _receive(self, message: Any) -> None:
        try:
            samples, rate, n_channels = self._decode(message)
            if n_channels < 1 or len(samples) % n_channels:
                raise ValueError(f"{len(samples)} samples do not make {n_channels} channels")
            self._play(samples.reshape(-1, n_channels), rate)
        except ValueError as error:
            self._refuse(str(error))

    def _set_up(self, node: Node) -> None:
        """Make any further topics."""

    def _encode(self, header: Header, pcm16: NDArray[np.int16]) -> Any:
        raise NotImplementedError

    def _decode(self, message: Any) -> tuple[Samples, int, int]:
        """Samples, rate and number of channels."""
        raise NotImplementedError


def _shorts(pcm16: NDArray[np.int16]) -> "array.array[int]":
    return array.array("h", pcm16.tobytes())  # rclpy checks any other sequence item by item


class _Mgonzs13(AudioTopics):
    """Each message carries its format, as one of PortAudio's constants."""

    description = "audio_common_msgs/AudioStamped, of mgonzs13/audio_common"
    _INT16 = 8
    _FIELDS = ((1, "float32_data"), (2, "int32_data"), (_INT16, "int16_data"))

    @property
    def message_type(self) -> Any:
        return _audio_common().AudioStamped

    def _encode(self, header: Header, pcm16: NDArray[np.int16]) -> Any:
        message = self.message_type(header=header)
        message.audio.audio_data.int16_data = _shorts(pcm16)
        info = message.audio.info
        info.format, info.channels, info.rate, info.chunk = self._INT16, 1, RATE, len(pcm16)
        return message

    def _decode(self, message: Any) -> tuple[Samples, int, int]:
        info = message.audio.info
        if not (field := dict(self._FIELDS).get(info.format)):
            raise ValueError(
                f"format must be 1 (float32), 2 (int32) or 8 (int16), not {info.format}"
            )
        return np.asarray(getattr(message.audio.audio_data, field)), info.rate, info.channels


class _RosDrivers(AudioTopics):
    """Bare bytes, described on a latched topic beside them."""

    description = "audio_common_msgs/AudioDataStamped, of ros-drivers/audio_common"
    _DTYPES = (("F32LE", "<f4"), ("S32LE", "<i4"), ("S16LE", "<i2"))

    @property
    def message_type(self) -> Any:
        return _audio_common().AudioDataStamped

    def _set_up(self, node: Node) -> None:
        info_type, self._logger = _audio_common().AudioInfo, node.get_logger()
        self._played = info_type(
            channels=1,
            sample_rate=RATE,
            sample_format="S16LE",
            bitrate=16 * RATE,
            coding_format="wave",
        )
        node.create_publisher(info_type, "audio_info", LATCHED).publish(self._played)
        node.create_subscription(info_type, "play_info", self._describe_played, LATCHED)

    def _describe_played(self, info: Any) -> None:
        self._played = info
        self._logger.info(f"play now has {info.channels} channels at {info.sample_rate} Hz")

    def _encode(self, header: Header, pcm16: NDArray[np.int16]) -> Any:
        message = self.message_type(header=header)
        message.audio.data = array.array("B", pcm16.astype("<i2").tobytes())
        return message

    def _decode(self, message: Any) -> tuple[Samples, int, int]:
        info = self._played
        dtype = dict(self._DTYPES).get(info.sample_format)
        if not dtype or info.coding_format.lower() != "wave":
            raise ValueError("play_info must say wave, and S16LE, S32LE or F32LE")
        return np.frombuffer(message.audio.data, dtype), info.sample_rate, info.channels


class _Arrays(AudioTopics):
    """For robots with neither package: the layout gives the rate and channels, nothing the time."""

    description = "std_msgs/Int16MultiArray, which has no stamp: audio_common_msgs is not installed"
    message_type = Int16MultiArray

    def _encode(self, header: Header, pcm16: NDArray[np.int16]) -> Any:
        message = Int16MultiArray(data=_shorts(pcm16))
        message.layout.dim = [
            MultiArrayDimension(label=f"{RATE} Hz", size=len(pcm16), stride=len(pcm16)),
            MultiArrayDimension(label="channels", size=1, stride=1),
        ]
        return message

    def _decode(self, message: Any) -> tuple[Samples, int, int]:
        dimensions = message.layout.dim
        rate = dimensions[0].label.removesuffix(" Hz") if dimensions else str(RATE)
        if not rate.isdecimal():
            raise ValueError(f"the first dimension's label must be like '{RATE} Hz', not {rate!r}")
        return np.asarray(message.data), int(rate), dimensions[1].size if dimensions[1:] else 1


def _audio_common() -> Any:
    return importlib.import_module("audio_common_msgs.msg")


def installed_audio_topics() -> type[AudioTopics]:
    """A workspace can hold only one package of a name, so there is nothing to choose."""
    if not importlib.util.find_spec("audio_common_msgs"):
        return _Arrays
    if hasattr(_audio_common(), "AudioStamped"):
        return _Mgonzs13
    if hasattr(_audio_common(), "AudioDataStamped"):
        return _RosDrivers
    raise ValueError("audio_common_msgs has neither AudioStamped nor AudioDataStamped: update it")
