"""The ROS 2 node, run as `robaudio-ros`. It needs a sourced ROS; see docs/robots.md."""
