"""Telling sound cards apart, although equal ones share a name and their numbers move."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

PROC = Path("/proc")

_NUMBER = re.compile(r"(?<=\(hw:)\d+(?=,\d+\)$)")


def match(names: Sequence[str], query: str) -> list[str]:
    """By whole name, else by words in it."""
    exact = [name for name in names if name.lower() == query.lower()]
    words = query.lower().split()
    return exact[:1] or [name for name in names if all(word in name.lower() for word in words)]


def rivals_of(own: str, names: Sequence[str], proc: Path = PROC) -> list[str]:
    """What marks the other cards present now, the busy ones too, which PortAudio does not list."""
    sockets = _sockets(proc)
    marks = {*sockets.values(), *(_mark(name, sockets) for name in names)}
    return sorted(marks - {_mark(own, sockets)})


def match_again(
    names: Sequence[str], own: str, rivals: Sequence[str], proc: Path = PROC
) -> list[str]:
    """The device once called `own`, under any card number, but none of its `rivals`."""
    sockets = _sockets(proc)
    alike = [name for name in names if _NUMBER.sub("", name) == _NUMBER.sub("", own)]
    free = [name for name in alike if _mark(name, sockets) not in rivals]
    return [own] if own in free else free


def _mark(name: str, sockets: dict[str, str]) -> str:
    number = _NUMBER.search(name)
    return sockets.get(number[0], name) if number else name


def _sockets(proc: Path) -> dict[str, str]:
    """Card number -> long name, for the USB cards: it says where each is plugged in."""
    with contextlib.suppress(OSError):
        cards = (proc / "asound/cards").read_text(errors="replace")
        return dict(re.findall(r"^ *(\d+) \[.*\n +(.* at usb-[^,\s]+)", cards, re.MULTILINE))
    return {}


def holder(kind: str, query: str, proc: Path = PROC) -> str | None:
    """The program that has a sound card open, which hides the card from PortAudio."""
    number = _NUMBER.search(query)
    for status in sorted(proc.glob(f"asound/card[0-9]*/pcm*{'pc'[kind == 'input']}/sub0/status")):
        with contextlib.suppress(OSError):
            owner = re.search(r"owner_pid\s*:\s*(\d+)", status.read_text())
            card = status.parents[2].name.removeprefix("card")
            title = re.search(rf"^ *{card} \[.*", (proc / "asound/cards").read_text(), re.MULTILINE)
            name = f"{title[0] if title else ''} hw:{card},".lower()
            meant = query and query.split(": ")[0].lower() in name
            if owner and meant and (not number or number[0] == card):
                return f"{(proc / owner[1] / 'comm').read_text().strip()} (process {owner[1]})"
    return None
