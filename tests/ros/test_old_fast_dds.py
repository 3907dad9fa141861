"""The node's confinement on the Fast DDS of Debian 12, which finds peers as Humble's does."""

import contextlib
import sys
import time

import pytest
import ros_wheels
from machines import ROBOT, robot_and_laptop

pytestmark = pytest.mark.skipif(
    not ros_wheels.OLD_FAST_DDS.exists(), reason="no ROS: install it with tests/ros/ros_wheels.py"
)

CONFINED = """if True:
    import os, sys
    from robaudio.ros import reach
    reach.confine("rmw_fastrtps_cpp")
    reach._held[0].set_inheritable(True)
    os.execv(sys.argv[1], sys.argv[1:])
"""
# Writes the source port of each UDP packet that the robot puts on the cable.
TAP = f"""if True:
    import socket, sys
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    tap.bind(("cable", 0x800))
    print("ready", file=sys.stderr)
    while packet := tap.recv(99):
        if packet[9] == socket.IPPROTO_UDP and socket.inet_ntoa(packet[12:16]) == "{ROBOT}":
            print(int.from_bytes(packet[20:22], "big"), file=sys.stderr)
"""


def test_with_a_network_up_the_robots_nodes_hear_it_and_nothing_leaves_the_robot():
    with robot_and_laptop() as (robot, laptop), contextlib.ExitStack() as stack:

        def start(machine, *command):
            program = stack.enter_context(machine.run(*command, ROS_DISTRO="humble"))
            program.until(lambda: "ready" in program.log)
            return program

        participant = ros_wheels.OLD_FAST_DDS
        tap = start(laptop, sys.executable, "-c", TAP)
        outsider = start(laptop, participant, "none", "audio")
        neighbour = start(laptop, participant, "none", "steer")
        early = start(robot, participant, "steer", "audio")
        node = start(robot, sys.executable, "-c", CONFINED, participant, "audio", "steer")
        late = start(robot, participant, "none", "audio")
        for listener in (early, late, node, neighbour):  # the last shows that the cable works
            listener.until(lambda listener=listener: listener.log.count("heard") >= 40)
        time.sleep(0.5)
        assert "heard" not in outsider.log

        with robot.run("ss", "--udp", "--all", "--numeric", "--processes") as listing:
            lines = [line for line in listing.process.stdout if f"={node.process.pid}," in line]
        ports = {line.split()[3].rpartition(":")[2] for line in lines}
        assert ports
        assert len(tap.log.split()) > 40
        assert not ports & set(tap.log.split())
