"""An array's profile as JSON, in the forms that people type. docs/arrays.md lists the fields."""

import difflib
import json
import math
import numbers
import statistics
from collections.abc import Callable, Mapping
from typing import Any

PROFILE_VERSION = 2  # added `mounting`
WIDEST = 1.0  # m between two microphones; anything more was typed in another unit


def to_json(value: Any) -> str:
    """A profile given in Python, possibly with tuples and NumPy's arrays or scalars, as text."""

    def plain(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {str(key): plain(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [plain(inner) for inner in item]
        return item.tolist() if hasattr(item, "tolist") else item

    return json.dumps(plain(value))


def read_fields(text: str | bytes) -> dict[str, Any]:
    """The fields that are given, with the types of `Profile`. Raises ValueError with the cause."""
    try:
        stored = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"it stops being JSON at line {error.lineno}, column {error.colno}; JSON has straight "
            "double quotes, commas only between items, decimal points and no comments"
        ) from None
    except (UnicodeError, RecursionError):
        raise ValueError("it is not JSON text in UTF-8") from None
    if not isinstance(stored, dict):
        stored = {"positions": stored}
    given = {name: value for name, value in stored.items() if value is not None}
    version = _convert("version", given.pop("version", PROFILE_VERSION), _whole, "a whole number")
    if not 1 <= version <= PROFILE_VERSION:
        raise ValueError(f"its version is {version} and this robaudio reads 1 to {PROFILE_VERSION}")
    for name in sorted(given.keys() - {"positions", *_FIELDS}):
        known = ["positions", *_FIELDS]
        known = difflib.get_close_matches(name.lower(), known, n=1) or known
        raise ValueError(f"it has the unknown field {name!r}: use {', '.join(known)}")
    positions = _positions(given.pop("positions", None))
    fields = {name: _convert(name, value, *_FIELDS[name]) for name, value in given.items()}
    return {"positions": positions, **fields}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise ValueError(f"it has {statistics.mode(names)!r} twice")
    return dict(pairs)


def _convert(name: str, value: Any, convert: Callable[[Any], Any], accepted: str) -> Any:
    try:
        return convert(value)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"{name} must be {accepted}, not {json.dumps(value):.60}") from None


def _number(value: Any) -> float:
    if isinstance(value, bool) or not math.isfinite(float(value)):
        raise ValueError
    return float(value)


def _whole(value: Any) -> int:
    if not _number(value).is_integer():
        raise ValueError
    return int(float(value))


def _channels(value: Any) -> tuple[int, ...]:
    listed = str(value).split(",") if isinstance(value, str | numbers.Real) else value
    return tuple(map(_whole, listed))


def _names(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(str, value))


def _point(value: Any) -> tuple[float, ...]:
    if isinstance(value, dict) and set(value) in ({"x", "y"}, {"x", "y", "z"}):
        value = [value[axis] for axis in sorted(value)]
    if not isinstance(value, list) or len(value) not in (2, 3):
        raise ValueError
    return (*map(_number, value), 0.0)[:3]


def _positions(value: Any) -> dict[int, tuple[float, float]]:
    """Heights are dropped: they change nothing for sound that arrives level."""
    if not value or not isinstance(value, dict | list):
        raise ValueError('it needs "positions": [x, y] in metres for each microphone')
    points = {}
    for key, point in value.items() if isinstance(value, dict) else enumerate(value):
        channel = _convert("each name in positions", key, _whole, "a channel number")
        if channel in points:
            raise ValueError(f"it places microphone {channel} twice")
        if point is not None:
            points[channel] = _convert(
                f"the position of microphone {channel}", point, _point, "[x, y] or [x, y, z]"
            )
    _check_unit(points)
    return {channel: (point[0], point[1]) for channel, point in sorted(points.items())}


def _check_unit(points: dict[int, tuple[float, ...]]) -> None:
    def remoteness(channel: int) -> tuple[int, float]:
        far = [math.dist(points[channel], other) >= WIDEST for other in points.values()]
        return sum(far), math.hypot(*points[channel])

    worst = max(points, key=remoteness, default=None)
    if worst is not None and remoteness(worst)[0]:
        gap = max(math.dist(points[worst], other) for other in points.values())
        raise ValueError(
            f"microphone {worst} and another are {gap:.4g} metres apart: give its position in "
            "metres, not millimetres or centimetres"
        )


_FIELDS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "title": (str, "text"),
    "n_channels": (_whole, "a whole number"),
    "pair": (_channels, "channel numbers, such as [0, 1]"),
    "echo_channel": (_whole, "a channel number"),
    "mounting": (_number, "a number of degrees"),
    "rate": (_whole, "a whole number of hertz"),
    "sample_format": (str, "text"),
    "device_names": (_names, "a list of names"),
    "advice": (str, "text"),
}
