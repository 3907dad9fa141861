"""The `robaudio-ros` command."""

import argparse
import signal
import sys

from robaudio.files.outputs import printable


def main() -> int:
    parser = argparse.ArgumentParser(
        "robaudio-ros",
        description="The robaudio ROS 2 node. Settings are ROS parameters: "
        "robaudio-ros --ros-args -p device:=ReSpeaker -p mounting:=90",
    )
    parser.add_argument(
        "--reach",
        choices=("machine", "network"),
        default="machine",
        help="who can subscribe to the microphone (default: this machine)",
    )
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, help="the rest goes to ROS")
    first_for_ros = [*sys.argv, "--ros-args"].index("--ros-args")
    reach = parser.parse_args(sys.argv[1:first_for_ros]).reach

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        from robaudio.ros.node import run

        run(sys.argv, reach)
    except KeyboardInterrupt:
        pass
    except ModuleNotFoundError as error:
        sys.exit(f"robaudio: {error.name} is missing: source ROS 2's setup.bash (docs/robots.md)")
    except (ValueError, OSError) as error:
        sys.exit(f"robaudio: {printable(str(error))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
