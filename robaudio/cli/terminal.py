"""What every command shows on standard error: notices, errors and progress."""

import contextlib
import contextvars
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from robaudio.files.outputs import printable

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("robaudio")
_subject = contextvars.ContextVar("subject", default="")
_KEYWORD = re.compile(r"`(\w+)(?:=([^`]+))?`")
_flags: dict[str, str] = {}


def use_flags(flags: Mapping[str, str]) -> None:
    """Take the running command's flags, by the names of its parameters."""
    _flags.clear()
    _flags.update(flags)


def with_flags(message: object) -> str:
    """The library writes keywords as `channels` or `channels=(0, 1)`; here they are flags."""

    def flag(keyword: re.Match[str]) -> str:
        name, value = keyword.groups("True")
        if name not in _flags:
            return keyword[0]
        plain = re.sub(r"""[()"' ]""", "", value)
        return _flags[name] if value == "True" else f"{_flags[name]} {plain}"

    return _KEYWORD.sub(flag, f"{message}")


def describe(error: Exception) -> str:
    """An error's message without Python's "[Errno 2]"."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        return "there is not enough memory: close other programs, or give a shorter input"
    return str(error)


def say(message: object) -> None:
    """Print one line to standard error, above the progress bar if there is one."""
    message = with_flags(message)
    line = message if _subject.get() in message else f"{_subject.get()}: {message}"
    sys.stderr.write(f"robaudio: {printable(line)}\n")
    sys.stderr.flush()


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Lines said by this thread meanwhile name `subject`, such as one file of many."""
    token = _subject.set(str(subject))
    try:
        yield
    finally:
        _subject.reset(token)


class Notices(logging.Handler):
    """Shows the library's log records through `say`."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def progress_bar() -> "Progress":
    """A rich `Progress` to use in `with`. It shows only on a terminal, and leaves no trace."""
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # it may carry audio
        disable=not sys.stderr.isatty(),
    )
