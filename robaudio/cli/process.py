"""What a command may do to its own process, and a library must not."""

import contextlib
import functools
import logging
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from robaudio.cli.terminal import about, say
from robaudio.files.outputs import discard


@functools.cache
def prepare_kernels() -> None:
    """Have it said, once, if a kernel is not in the cache."""
    log = logging.getLogger("robaudio.compiling")

    def announce(record: logging.LogRecord) -> bool:
        log.setLevel(logging.WARNING)
        with about(""):
            say(record.getMessage())
        return False

    log.setLevel(logging.INFO)
    log.addFilter(announce)


@contextlib.contextmanager
def quiet_decoder(inputs: Iterable[Path]) -> Iterator[None]:
    """The MP3 library prints remarks of its own, which name no file; our notices suffice."""
    stderr = sys.stderr
    if sys.stderr is not sys.__stderr__ or all(path.suffix.lower() != ".mp3" for path in inputs):
        yield
        return
    kept = os.fdopen(os.dup(2), "w", encoding=stderr.encoding, errors="backslashreplace")
    discard(stderr)
    with kept, contextlib.redirect_stderr(kept):
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextlib.contextmanager
def on_stop(handler: Any = signal.default_int_handler) -> Iterator[None]:
    """Treat a service's stop and a closed terminal like Ctrl-C, so that the stack unwinds."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signals.append(signal.SIGHUP)
    before = {number: signal.signal(number, handler) for number in signals}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
