"""What every command shows on standard error: notices, errors and progress."""

import logging
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("robaudio")


def printable(text: object) -> str:
    """One line in which control characters, say from a file's name, cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def describe(error: Exception) -> str:
    """An error's message without Python's "[Errno 2]"."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def say(message: object) -> None:
    """Print one line to standard error, above the progress bar if there is one."""
    sys.stderr.write(f"robaudio: {printable(message)}\n")
    sys.stderr.flush()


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


def announce_compiling() -> None:
    """From now on, say once if a kernel is not in numba's cache. Call it before the first one."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                say("compiling for this machine; later starts are quick if the cache is writable")

        def on_end(self, _: Any) -> None:
            pass

    if not _announcers:
        _announcers.append(Announcer())
        event.register("numba:compile", _announcers[0])


_announcers: list[Any] = []
