"""The rules for every result: it replaces no input, no file without `force`, and comes whole."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

STANDARD_STREAM = Path("-")
_PICTURE_FORMATS = (".png", ".svg", ".pdf", ".jpg")


def printable(text: object) -> str:
    """One line in which control characters, say from a file's name, cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def is_stream(path: Path) -> bool:
    """Standard input or output, a named pipe or a device: written in place, never replaced."""
    return path == STANDARD_STREAM or path.is_fifo() or path.is_char_device()


def discard(stream: IO[Any]) -> None:
    """Give a broken pipe a sink, because closing it, or leaving Python, flushes it once more."""
    with Path(os.devnull).open("wb") as sink:
        os.dup2(sink.fileno(), stream.fileno())


def check_picture(path: Path | None) -> None:
    if path and path.suffix.lower() not in _PICTURE_FORMATS:
        raise ValueError(f"end the picture {path} in {', '.join(_PICTURE_FORMATS)}")


def _identity(path: Path) -> object:
    """Equal for two names of one file, through symbolic and hard links."""
    if path.exists():
        status = path.stat()
        return status.st_dev, status.st_ino
    return os.path.realpath(path)


class OutputGuard:
    """Admits output paths one by one, against the inputs and the outputs admitted so far."""

    def __init__(self, inputs: Iterable[Path], force: bool) -> None:
        self._inputs = set()
        for path in inputs:
            # Standard input may be a file that the shell redirected.
            with contextlib.suppress(OSError):
                self._inputs.add(_identity(Path("/dev/stdin") if path == STANDARD_STREAM else path))
        self._admitted: set[object] = set()
        self._force = force

    def admit(self, path: Path) -> None:
        identity = path if path == STANDARD_STREAM else _identity(path)
        if identity in self._admitted and not path.is_char_device():
            raise ValueError(f"{path} is named for two outputs: give each its own")
        self._admitted.add(identity)
        if is_stream(path):
            return
        if identity in self._inputs:
            raise ValueError(f"{path} is an input and is never replaced: choose another output")
        if path.is_dir():
            raise ValueError(f"{path} is a folder: give a file's name")
        if path.exists() and not self._force:
            raise FileExistsError(f"{path} exists: choose another output, or give `force=True`")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], force: bool) -> None:
    """Raise, before any work is done, if one of `outputs` may not be written."""
    guard = OutputGuard(inputs, force)
    for path in outputs:
        guard.admit(path)


@contextlib.contextmanager
def writing_to(path: Path | str) -> Iterator[None]:
    """The system's errors, such as a full disk, name `path`."""
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def staged(path: Path, together: contextlib.ExitStack | None = None) -> Iterator[Path]:
    """A hidden file to write to. It takes the place of `path` only if the block ends well.

    With `together` it waits for that stack to end well, so that several appear or none.
    """
    if together is not None:
        yield together.enter_context(staged(path))
        return
    final = Path(os.path.realpath(path))
    temporary = final.with_name(f".partial-{os.urandom(6).hex()}{path.suffix}")
    with writing_to(path):
        final.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(final.stat().st_mode & 0o777 | 0o600 if final.exists() else 0o666)
    try:
        yield temporary
        with writing_to(path):
            temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)
