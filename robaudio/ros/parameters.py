"""The node's parameters: one for each field of `Settings`, and those for devices and frames."""

import dataclasses
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from robaudio.core.settings import Settings
from robaudio.live.routing import Routing

DEFAULT_FRAME = "base_link"

_OWN: dict[str, tuple[tuple[type, ...], str]] = {
    "frame_id": ((str,), "The robot's frame (x ahead, y left), from which `mounting` counts."),
    "device": ((str,), "Words of the microphone array's name. Unset: the default input."),
    "speaker": ((str,), "Words of the loudspeaker's name. Unset: the default output."),
    "echo_sink": ((bool,), "Offer a sink whose audio is played, and its echo cancelled."),
    "input_rate": ((int,), "The input's sample rate. Unset: the device's own."),
    "input_channels": ((int,), "The input's number of channels. Unset: the device's own."),
    "buffer": ((float, int), "Seconds of the loudspeaker's buffer."),
    "wait": ((float, int), "Seconds to wait for a device that is missing at the start."),
    "monitor": ((bool, int, str), "Serve a page of what is heard: true, a port or ADDRESS:PORT."),
}
_TYPE_NAMES = {str: "text", bool: "true or false", int: "a whole number", float: "a number"}
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def declare_parameters(node: Node) -> tuple[str, dict[str, Any]]:
    """Check what the node was given, and declare it all read-only.

    The node must have declared its overrides automatically, or a misspelt one would go unseen.
    Returns the frame and the keywords of `listen`.
    """
    given = {
        name: parameter.value
        for name, parameter in node.get_parameters_by_prefix("").items()
        if not name.startswith(_OF_ROS)
    }
    Settings(**{name: value for name, value in given.items() if name not in _OWN})
    for name in given.keys() & _OWN.keys():
        types, value = _OWN[name][0], given[name]
        if type(value) not in types:
            raise ValueError(f"{name} must be {_TYPE_NAMES[types[0]]}, not {value!r}")

    defaults = {"frame_id": DEFAULT_FRAME, **dataclasses.asdict(Routing()), **Settings().keywords()}
    meanings = {name: meaning for name, (_, meaning) in _OWN.items()}
    limits = dict.fromkeys(_OWN, "")
    for field in dataclasses.fields(Settings):
        meanings[field.name] = field.metadata["meaning"]
        limits[field.name] = field.metadata["kind"].accepted
    for name, meaning in meanings.items():
        if name in given:
            node.undeclare_parameter(name)
        descriptor = ParameterDescriptor(
            description=meaning,
            additional_constraints=limits[name],
            read_only=True,
            dynamic_typing=True,
        )
        node.declare_parameter(name, defaults[name], descriptor)
    return given.pop("frame_id", DEFAULT_FRAME), given
