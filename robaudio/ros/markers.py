"""Talkers as RViz markers, the one standard message with an id, a direction and a word."""

import colorsys
import math

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from robaudio.core.chunks import Chunk
from robaudio.core.utterances import Utterance

_LIFETIME = Duration(nanosec=500_000_000)  # RViz then forgets a talker who is no longer listed
_OPACITY = {"speaking": 1.0, "silent": 0.4, "ignored": 0.15, "utterance": 1.0}
_GOLDEN_TURN = 0.382  # between the hues of consecutive ids


def _marker(header: Header, group: str, talker: int, azimuth: float, state: str) -> Marker:
    """An arrow of a metre from the frame's origin; a ball where there is no direction."""
    red, green, blue = colorsys.hsv_to_rgb(talker * _GOLDEN_TURN % 1, 0.7, 0.9)
    marker = Marker(header=header, ns=group, id=talker, text=state, lifetime=_LIFETIME)
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=_OPACITY[state])
    if math.isnan(azimuth):
        marker.type, marker.scale = Marker.SPHERE, Vector3(x=0.2, y=0.2, z=0.2)
    else:
        marker.type, marker.scale = Marker.ARROW, Vector3(x=1.0, y=0.05, z=0.05)
        half = math.radians(azimuth) / 2
        marker.pose.orientation.z, marker.pose.orientation.w = math.sin(half), math.cos(half)
    return marker


def track_markers(header: Header, chunk: Chunk) -> list[Marker]:
    """One for each talker, by id."""
    states = {each.id: (each.azimuth, "ignored") for each in chunk.ignored_talkers}
    for each in chunk.talkers:
        states[each.id] = each.azimuth, "speaking" if each.speaking else "silent"
    return [_marker(header, "tracks", talker, *states[talker]) for talker in sorted(states)]


def utterance_marker(header: Header, utterance: Utterance) -> Marker:
    return _marker(header, "utterances", utterance.talker, utterance.azimuth, "utterance")
