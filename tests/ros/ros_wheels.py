"""ROS 2 from the community wheels, for the tests. Run this file to install it.

That needs Debian's g++ and libfastrtps-dev.

It gets a prefix of its own inside the virtual environment. Installed plainly, the wheels would
restart every Python there with their own libraries first on the path.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

PREFIX = Path(sys.prefix) / "ros"
MESSAGES = PREFIX / "messages"
OLD_FAST_DDS = PREFIX / "old_fast_dds"
WHEELS = (
    "ros-rclpy[fastrtps]~=9.1.2",
    "ros-diagnostic-msgs~=5.5.1",
    "ros-geometry-msgs~=5.5.1",
    "ros-std-srvs~=5.5.1",
    "ros-visualization-msgs~=5.5.1",
)


def variables(audio_package: str | None = None) -> dict[str, str]:
    """The environment, as if this ROS and one of `build_messages`' packages had been sourced."""
    modules = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(PREFIX)}))
    extra = [MESSAGES / audio_package] if audio_package else []
    paths = {
        "AMENT_PREFIX_PATH": [PREFIX],
        "PYTHONPATH": [Path(__file__).parents[2], modules, *extra],
        "LD_LIBRARY_PATH": [PREFIX / "lib", *modules.glob("ros_*.libs"), *extra],
    }
    others = {k: v for k, v in os.environ.items() if not k.startswith(("ROS_", "RMW_", "FAST"))}
    others["ROS_DISTRO"] = "kilted"
    return others | {name: os.pathsep.join(map(str, path)) for name, path in paths.items()}


if __name__ == "__main__":
    shutil.rmtree(PREFIX, ignore_errors=True)
    pip = "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"
    options = "--no-warn-script-location", "--prefix", PREFIX
    subprocess.run([sys.executable, *pip, *options, *WHEELS], check=True)
    source = Path(__file__).with_name("old_fast_dds.cpp")
    subprocess.run(["g++", "-w", source, "-o", OLD_FAST_DDS, "-lfastrtps", "-pthread"], check=True)
    builder = Path(__file__).with_name("build_messages.py")
    subprocess.run([sys.executable, builder, PREFIX, MESSAGES], env=variables(), check=True)
