"""Scheduling for the threads that must keep time."""

import contextlib
import os
import sys
import threading

_NICENESS = -11  # as sound servers take


def raise_priority() -> None:
    """Favour the calling thread alone, if the user's limits allow it."""
    if sys.platform == "linux":
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
