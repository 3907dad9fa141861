"""A live stream as a ROS 2 node. Angles follow REP 103: x is ahead and y is to the left."""

import contextlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import rclpy
from rclpy.clock import Clock
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from robaudio.files.outputs import printable
from robaudio.live import listen
from robaudio.ros.controls import Controls
from robaudio.ros.outputs import Outputs
from robaudio.ros.parameters import declare_parameters
from robaudio.ros.reach import ALONE, NOTICES, check_confined, confine

_DISCOVERY_TIME = 3.0  # s, after which the machine's other nodes must have answered
_log = logging.getLogger("robaudio")


class _RosLog(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._logger.warning(printable(record.getMessage()))


def _start_ros(arguments: Sequence[str]) -> None:
    try:
        # ROS's own signal handlers would pull the context from under the publishing thread.
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise ValueError(f"check what follows --ros-args: {error}") from None


def _warn_if_alone(node: Node) -> None:
    def look() -> None:
        timer.cancel()
        if len(node.get_node_names()) < 2:
            _log.warning(ALONE)

    timer = node.create_timer(_DISCOVERY_TIME, look, clock=Clock())


def run(arguments: Sequence[str], reach: str) -> None:
    """Be the node until KeyboardInterrupt. `reach` is "machine" or "network"."""
    warnings = [] if reach == "network" else confine(rclpy.get_rmw_implementation_identifier())
    with contextlib.ExitStack() as stack:
        _start_ros(arguments)
        stack.callback(rclpy.shutdown)
        node = Node("robaudio", automatically_declare_parameters_from_overrides=True)
        stack.callback(node.destroy_node)
        if reach != "network":
            check_confined()
            _warn_if_alone(node)
        frame_id, keywords = declare_parameters(node)
        handler, logger = _RosLog(node), node.get_logger()
        _log.addHandler(handler)
        stack.callback(_log.removeHandler, handler)
        (logger.warning if reach == "network" else logger.info)(NOTICES[reach])
        for warning in warnings:
            logger.warning(warning)
        logger.info("opening the microphone; the very first start compiles for up to 30 s")

        publishing = stack.enter_context(ThreadPoolExecutor(1))
        stream = stack.enter_context(listen(**keywords))  # closing it ends that thread
        controls = Controls(node, stream, frame_id, keywords.get("device", "default"))
        outputs = Outputs(node, stream, frame_id, controls.audio)
        logger.info(f"audio is {controls.audio.description}")
        published = publishing.submit(outputs.publish_until_closed)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not published.done():
            executor.spin_once(timeout_sec=0.1)
        published.result()
