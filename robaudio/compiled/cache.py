"""A disk cache for kernels that can never serve stale or damaged code."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, runtime, serialize

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = f"{numba.__version__} {llvmlite.__version__} {metadata.version('rocket-fft')}"
# Every start reads these, and `ast` would take several times as long.
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^;\n]*)",
    re.MULTILINE,
)
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def _imported(source: Path, text: str) -> Iterator[Path]:
    """Every file that a name imported by `source` could lead into. Some do not exist."""
    plain = re.sub(r"#.*", "", text).replace("\\\n", " ")
    for dots, module, listed in _IMPORT.findall(plain):
        names = re.findall(r"\w+", listed)
        if dots or module.partition(".")[0] == _PACKAGE.name:
            root = source.parents[len(dots) - 1] if dots else _PACKAGE.parent
            base = root.joinpath(*module.split("."))
            yield from (base.with_suffix(".py"), base / "__init__.py")
            for name in names:
                yield base / f"{name}.py"
                if (base / name).is_dir():
                    yield from sorted((base / name).rglob("*.py"))
            if "*" in listed:
                yield from sorted(base.glob("*.py"))
        elif not module and _PACKAGE.name in names:
            yield from sorted(_PACKAGE.rglob("*.py"))


@functools.cache
def _read(source: Path) -> tuple[str, list[Path]]:
    """A source file's text, and the package's modules that it imports."""
    text = source.read_text(encoding="utf-8")
    return text, [path for path in dict.fromkeys(_imported(source, text)) if path.is_file()]


@functools.cache
def source_digest(source: Path) -> str:
    """A hash of a file and of all that it imports from the package, directly or not."""
    sources = [source]
    for known in sources:
        sources += [path for path in _read(known)[1] if path not in sources]
    texts = [_LIBRARIES, *(_read(path)[0] for path in sources)]
    return hashlib.sha256("".join(texts).encode()).hexdigest()


class _Files:
    """One file for each compiled signature, named after its sources and led by a checksum.

    numba's own store trusts its files, though a power cut can shorten them or leave zeros in the
    machine code. It also writes an index first, which after a failed write names the old code.
    """

    def __init__(self, folder: str, function_name: str, digest: str) -> None:
        self._folder, self._function_name = Path(folder), function_name
        self._prefix = f"{function_name}.{digest[:16]}."

    def _path(self, key: Any) -> Path:
        signature = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return self._folder / f"{self._prefix}{signature}.nbc"

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
        if hashlib.sha256(content).digest() != checksum:
            return None
        stored_key, code = pickle.loads(content)
        return code if stored_key == key else None

    def save(self, key: Any, code: Any) -> None:
        for path in self._folder.glob(f"{self._function_name}.*"):
            if not path.name.startswith(self._prefix):
                path.unlink(missing_ok=True)  # from other sources
        content, path = serialize.dumps((key, code)), self._path(key)
        partial = path.with_suffix(f".{os.urandom(6).hex()}")
        try:
            partial.write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class _Cache(caching.FunctionCache):
    """numba's cache looks at a kernel's own file only; this one also looks at its callees'."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = source_digest(Path(function.__code__.co_filename))
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, though the code needs only its runtime."""
        runtime.rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs time at the next start, no more
            super().save_overload(signature, data)


def cache_for(function: Callable[..., Any]) -> Any:
    """What numba's dispatchers and C callbacks take as their cache."""
    try:
        return _Cache(function)
    except RuntimeError:  # no writable cache folder: compile at each start
        return caching.NullCache()
