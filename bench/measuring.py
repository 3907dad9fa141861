"""Timing, and tables ready for the docs."""

import time
from collections.abc import Callable, Iterable


def timed(
    work: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> tuple[object, float]:
    """The result, and the least seconds of `repeats` calls."""
    seconds = []
    for _ in range(repeats):
        started = clock()
        result = work()
        seconds.append(clock() - started)
    return result, min(seconds)


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    """As Markdown; each row appears as soon as it is known."""
    for part in [header, ["---"] * len(header)], rows:
        for row in part:
            print("|", " | ".join(map(str, row)), "|", flush=True)
    print(flush=True)
