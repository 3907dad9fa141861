"""Where the microphones are: the pair's frame, and the profiles of known arrays."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MOST_MICROPHONES = 8
SPACING_RANGE = (0.005, 0.3)  # m
PROFILE_VERSION = 1
SAMPLE_FORMATS = ("int16", "int32", "float32")

_BUILT_IN = Path(__file__).parents[1] / "data" / "arrays"

Position = tuple[float, float]


@dataclass(frozen=True)
class Microphones:
    """The input channels in use. The first two are the pair; further ones serve the bearing.

    Positions are metres in the pair's frame: the first microphone is the origin, x runs to the
    second, y is the broadside ("ahead"), and azimuth = atan2(x, y).
    """

    channels: tuple[int, ...]
    positions: tuple[Position, ...]
    echo_channel: int | None = None

    @property
    def spacing(self) -> float:
        """Metres between the two of the pair; 0 for a single microphone."""
        return math.dist(*self.positions[:2]) if len(self.positions) > 1 else 0.0

    @property
    def in_a_line(self) -> bool:
        """Whether front and back sound alike."""
        across = [y for _, y in self.positions]
        return max(across) - min(across) <= 0.005


@dataclass(frozen=True)
class Profile:
    """One model of array. `rate` and `sample_format` are None unless the device insists."""

    name: str  # what the `array` setting holds: a built-in name, or a file's path
    title: str
    n_channels: int
    positions: dict[int, Position]  # raw channel -> metres, seen from above, y 90° left of x
    pair: tuple[int, ...]
    echo_channel: int | None = None
    rate: int | None = None
    sample_format: str | None = None
    device_names: tuple[str, ...] = ()
    advice: str = ""

    def __post_init__(self) -> None:
        echo = [] if self.echo_channel is None else [self.echo_channel]
        if not 1 <= len(self.positions) <= MOST_MICROPHONES:
            raise ValueError(f"it must place 1 to {MOST_MICROPHONES} microphones")
        if not all(math.isfinite(value) for xy in self.positions.values() for value in xy):
            raise ValueError("positions must be finite")
        if not all(0 <= channel < self.n_channels for channel in [*self.positions, *echo]):
            raise ValueError(f"channels must be 0 to {self.n_channels - 1}")
        if self.echo_channel in self.positions:
            raise ValueError("echo_channel is also a microphone")
        if self.sample_format not in (None, *SAMPLE_FORMATS):
            raise ValueError(f"sample_format must be one of {', '.join(SAMPLE_FORMATS)}")
        self.microphones(self.pair, self.echo_channel)

    def microphones(self, pair: tuple[int, ...], echo_channel: int | None) -> Microphones:
        """The array in the frame of `pair`, or one microphone alone."""
        if not 1 <= len(set(pair)) == len(pair) <= 2 or not set(pair) <= set(self.positions):
            raise ValueError(
                f"choose one or two of the microphones of {self.title}, which are on channels "
                f"{', '.join(map(str, self.positions))}"
            )
        if len(pair) == 1:
            return Microphones(pair, ((0.0, 0.0),), echo_channel)
        places = {c: complex(*xy) for c, xy in self.positions.items() if c != echo_channel}
        axis = places[pair[1]] - places[pair[0]]
        if not SPACING_RANGE[0] <= abs(axis) <= SPACING_RANGE[1]:
            raise ValueError(
                "the pair must be {} to {} metres apart, not {:g}".format(*SPACING_RANGE, abs(axis))
            )
        channels = (*pair, *(channel for channel in places if channel not in pair))
        turned = [(places[c] - places[pair[0]]) * abs(axis) / axis for c in channels]
        # Ahead is a quarter turn clockwise from x, so that azimuth grows to the left (REP 103).
        positions = tuple((round(z.real, 9) + 0.0, round(-z.imag, 9) + 0.0) for z in turned)
        return Microphones(channels, positions, echo_channel)


def profile_names() -> list[str]:
    """The names of the built-in profiles."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.json"))


def load_profile(name: str) -> Profile:
    """A built-in profile by its name, or a user's own by its file's path."""
    path = _BUILT_IN / f"{name}.json" if name in profile_names() else Path(name)
    if not path.is_file():
        raise ValueError(
            f"unknown array {name!r}: give a profile file or one of {', '.join(profile_names())}"
        )
    try:
        return _parse_profile(name, json.loads(path.read_bytes()))
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{name} is not an array profile: {cause} (docs/arrays.md shows the format)"
        ) from error


def recognise(device_name: str) -> Profile | None:
    """The built-in profile for a sound device; sound servers differ in case and punctuation."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text).lower()

    for profile in map(load_profile, profile_names()):
        if any(plain(known) in plain(device_name) for known in profile.device_names):
            return profile
    return None


def _parse_profile(name: str, stored: dict[str, Any]) -> Profile:
    version = int(stored.pop("version"))
    if version != PROFILE_VERSION:
        raise ValueError(f"its version is {version} and this robaudio reads {PROFILE_VERSION}")
    given = {key: value for key, value in stored.items() if value is not None}
    places = {int(c): (float(x), float(y)) for c, (x, y) in given.pop("positions").items()}
    profile = Profile(
        name=name,
        title=str(given.pop("title", name)),
        n_channels=int(given.pop("n_channels")),
        positions=dict(sorted(places.items())),
        pair=tuple(map(int, given.pop("pair"))),
        echo_channel=int(given.pop("echo_channel")) if "echo_channel" in given else None,
        rate=int(given.pop("rate")) if "rate" in given else None,
        sample_format=given.pop("sample_format", None),
        device_names=tuple(given.pop("device_names", ())),
        advice=str(given.pop("advice", "")),
    )
    if given:
        raise ValueError(f"it has the unknown field {next(iter(given))!r}")
    return profile
