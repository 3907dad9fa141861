"""The ament package, built by colcon from a checkout in a workspace."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import ros_wheels
from machines import launched, robot_and_laptop
from virtual_audio import virtual_audio

pytestmark = pytest.mark.skipif(
    not (ros_wheels.MESSAGES.exists() and shutil.which("colcon", path=os.defpath)),
    reason="needs tests/ros/ros_wheels.py, colcon, python3-colcon-ros and ament-cmake-core",
)

ROOT = Path(__file__).parents[2]
# The package's prefix, by the index that `ros2 run` and `ros2 launch` consult.
FIND = "from ament_index_python import *; print(get_package_prefix('robaudio'))"


def test_colcon_builds_a_package_whose_node_runs_without_its_environment_active(tmp_path):
    checkout = tmp_path / "src/robaudio"
    for folder in ("ros", "robaudio/ros"):
        shutil.copytree(ROOT / folder, checkout / folder)
    shutil.copy(ROOT / "pyproject.toml", checkout)
    active = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(tmp_path)}
    python = "--cmake-args", "-DPython3_EXECUTABLE=/usr/bin/python3"  # which has ament's modules
    subprocess.run(["/usr/bin/colcon", "build", *python], cwd=tmp_path, env=active, check=True)

    sourced = "sh", "-c", f'. {tmp_path}/install/local_setup.sh && exec "$@"', "sh"
    with robot_and_laptop() as (robot, _), virtual_audio():
        with robot.run(*sourced, sys.executable, "-c", FIND) as found:
            prefix = Path(found.process.stdout.read().strip())
        (launch_file,) = (prefix / "share/robaudio").rglob("robaudio.launch.xml")
        element, arguments = launched(launch_file)
        program = prefix / "lib" / element.get("pkg") / element.get("exec")
        arguments += ["-p", "device:=microphone"]
        with robot.run(*sourced, program, *arguments, PATH="/usr/bin:/bin") as node:
            node.until(lambda: "no other ROS node has been found" in node.log)
            with robot.probe("/hearing") as probe:
                probe.subscribe("std_msgs.msg.Int16MultiArray", "audio")
                assert len(probe.next("audio")["data"]) == 512
