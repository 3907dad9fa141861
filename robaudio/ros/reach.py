"""Keeping the node's traffic on this machine.

ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST does not do that: the node would still answer any machine
that names it in ROS_STATIC_PEERS. So the middleware is bound to the loopback interface instead.
"""

import contextlib
import os
import socket
from pathlib import Path

_OPT_IN = "--reach network (reach:=network with the launch file)"
NOTICES = {
    "machine": f"audio stays on this machine; to let other machines hear it, start with {_OPT_IN}",
    "network": "every machine that ROS reaches, by default the whole subnet, can hear the "
    "microphone; start without --reach network to keep it on this machine",
}

ALONE = (
    "no other ROS node has been found on this machine. If some are running, give them this node's "
    "ROS_DOMAIN_ID and ROS_LOCALHOST_ONLY=1 (ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST from Iron "
    f"on), or start with {_OPT_IN}"
)

_PROFILE = str(Path(__file__).with_name("loopback.xml"))
_HELD_PORT = 7399  # the profile's `output_port`
_ANY_ADDRESS = "00000000:"
_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_CONFINING = {
    _PROFILE_VARIABLE: _PROFILE,
    "SKIP_DEFAULT_XML_FILE": "1",
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",  # any other range rewrites the profile
}
_FORMER_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_OVERRIDING = (
    _FORMER_PROFILE_VARIABLE,
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
    "FASTDDS_ENVIRONMENT_FILE",
)
_SERVERS = "ROS_DISCOVERY_SERVER", "ROS2_EASY_MODE"
_held: list[socket.socket] = []


def confine(middleware: str) -> list[str]:
    """Set this process's environment, before ROS is initialised. Returns warnings."""
    if not middleware.startswith("rmw_fastrtps"):
        raise ValueError(
            f"only Fast DDS can be kept to this machine, not {middleware}: limit that in its own "
            f"configuration and start with {_OPT_IN}"
        )
    for name in filter(os.environ.get, _SERVERS):
        raise ValueError(
            f"with {name} set, no node would find one that is kept to this machine: unset it for "
            f"all of the robot's nodes, or start with {_OPT_IN}"
        )
    warnings = [
        f"{name} is set aside. Nodes that use it find this one only if it lets them use simple "
        f"discovery over UDP on 127.0.0.1: add that to any interfaceWhiteList, or use {_OPT_IN}"
        for name in filter(os.environ.get, (_PROFILE_VARIABLE, _FORMER_PROFILE_VARIABLE))
    ]
    _hold_port()
    for name in _OVERRIDING:
        os.environ.pop(name, None)
    os.environ.update(_CONFINING)
    if os.environ.get("ROS_DISTRO", "") < "kilted":  # later ones warn about that name
        os.environ[_FORMER_PROFILE_VARIABLE] = _PROFILE
    return warnings


def _hold_port() -> None:
    """For as long as the process lives; the profile says why. Several nodes can share it."""
    _held.append(socket.socket(type=socket.SOCK_DGRAM))
    _held[-1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    with contextlib.suppress(OSError):  # another program's hold serves as well
        _held[-1].bind(("127.0.0.1", _HELD_PORT))


def check_confined() -> None:
    """Fast DDS ignores a profile that it cannot read, and then listens on every interface."""
    own = {os.path.realpath(file).rpartition("/")[2] for file in Path("/proc/self/fd").iterdir()}
    for line in Path("/proc/self/net/udp").read_text().splitlines()[1:]:
        columns = line.split()
        address, inode = columns[1], columns[9]
        if address.startswith(_ANY_ADDRESS) and f"socket:[{inode}]" in own:
            raise OSError(
                f"ROS is open to the network in spite of {_PROFILE}: to accept that, "
                f"start with {_OPT_IN}"
            )
