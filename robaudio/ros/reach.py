"""Keeping the node's traffic on this machine.

ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST does not do that: the node would still answer any machine
that names it in ROS_STATIC_PEERS. So the middleware is bound to the loopback interface instead.
"""

import os
from pathlib import Path

_OPT_IN = "--reach network (reach:=network with the launch file)"
NOTICES = {
    "machine": f"audio stays on this machine; to let other machines hear it, start with {_OPT_IN}",
    "network": "every machine that ROS reaches, by default the whole subnet, can hear the "
    "microphone; start without --reach network to keep it on this machine",
}

_PROFILE = str(Path(__file__).with_name("loopback.xml"))
_ANY_ADDRESS = "00000000:"
_CONFINING = {
    "FASTDDS_DEFAULT_PROFILES_FILE": _PROFILE,
    "SKIP_DEFAULT_XML_FILE": "1",
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",  # any other range rewrites the profile
}
_FORMER_PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_OVERRIDING = (
    _FORMER_PROFILE_VARIABLE,
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT",
    "ROS2_EASY_MODE",
    "FASTDDS_ENVIRONMENT_FILE",
)


def confine(middleware: str) -> None:
    """Set this process's environment. Call it before ROS is initialised."""
    if not middleware.startswith("rmw_fastrtps"):
        raise ValueError(
            f"only Fast DDS can be kept to this machine, not {middleware}: limit that in its own "
            f"configuration and start with {_OPT_IN}"
        )
    for name in _OVERRIDING:
        os.environ.pop(name, None)
    os.environ.update(_CONFINING)
    if os.environ.get("ROS_DISTRO", "") < "kilted":  # later ones warn about that name
        os.environ[_FORMER_PROFILE_VARIABLE] = _PROFILE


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
