"""Scheduling for the threads that must keep time."""

import contextlib
import os
import sys
import threading

_NICENESS = -11  # as sound servers take


def raise_priority(real_time: bool = False) -> None:
    """Favour the calling thread alone, as far as the user's limits allow.

    `real_time` is for a thread that cannot spin. Niceness alone would leave it waiting whenever
    its busy program has used up its control group's share of the processor.
    """
    if sys.platform == "linux":
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
        if real_time:
            with contextlib.suppress(PermissionError):
                os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))  # the lowest there is
