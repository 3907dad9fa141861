"""Where the microphones are: the pair's frame, and the profiles of known arrays."""

import cmath
import dataclasses
import itertools
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robaudio.core.limits import MOST_CHANNELS, check_rate
from robaudio.core.profile_format import PROFILE_VERSION, read_fields, to_json

MOST_MICROPHONES = 8
SPACING_RANGE = (0.005, 0.3)  # m
SAMPLE_FORMATS = ("int16", "int32", "float32")

_BUILT_IN = Path(__file__).parents[1] / "data" / "arrays"

_LINE_WIDTH = 0.005  # m

Position = tuple[float, float]


def in_a_line(positions: Sequence[Position]) -> bool:
    """Whether microphones lie along x, so that front and back sound alike."""
    across = [y for _, y in positions]
    return max(across) - min(across) <= _LINE_WIDTH


@dataclass(frozen=True)
class Microphones:
    """The input channels in use. The first two are the pair.

    Positions are metres in the pair's frame: the first microphone is the origin, x runs to the
    second, y is the broadside ("ahead"), and azimuth = atan2(x, y). Add `mounting` for the
    azimuth in the robot's frame.
    """

    channels: tuple[int, ...]
    positions: tuple[Position, ...]
    echo_channel: int | None = None
    mounting: float = 0.0  # degrees: the profile's, for this pair, plus the setting
    # Without a profile, how many channels might be microphones, if that is more than two. Only the
    # pair then has `positions`, and the chain finds out which of the `channels` to use.
    candidates: int = 0
    is_assumed: bool = False  # the spacing, which is then to be measured

    @property
    def placed(self) -> bool:
        """Whether it is known where all the microphones are, so that there are bearings."""
        return not self.candidates

    @property
    def spacing(self) -> float:
        """Metres between the two of the pair; 0 for a single microphone."""
        return math.dist(*self.positions[:2]) if len(self.positions) > 1 else 0.0

    @property
    def in_a_line(self) -> bool:
        return in_a_line(self.positions)


@dataclass(frozen=True)
class Profile:
    """One model of array. `rate` and `sample_format` are None unless the device insists."""

    name: str  # what the `array` setting holds: a built-in name, a file's path, or JSON
    title: str
    n_channels: int
    positions: dict[int, Position]  # raw channel -> metres, seen from above, y 90° left of x
    pair: tuple[int, ...]
    echo_channel: int | None = None
    rate: int | None = None
    sample_format: str | None = None
    device_names: tuple[str, ...] = ()
    advice: str = ""
    mounting: float | None = None  # degrees to the robot's left at which `pair` has its broadside

    def __post_init__(self) -> None:
        echo = [] if self.echo_channel is None else [self.echo_channel]
        if not 1 <= len(self.positions) <= MOST_MICROPHONES:
            raise ValueError(f"it must place 1 to {MOST_MICROPHONES} microphones")
        if not all(math.isfinite(value) for xy in self.positions.values() for value in xy):
            raise ValueError("positions must be finite")
        if not 1 <= self.n_channels <= MOST_CHANNELS:
            raise ValueError(f"n_channels must be 1 to {MOST_CHANNELS}")
        if not all(0 <= channel < self.n_channels for channel in [*self.positions, *echo]):
            raise ValueError(f"channels must be 0 to {self.n_channels - 1}")
        if self.echo_channel in self.positions:
            raise ValueError("echo_channel is also a microphone")
        if self.sample_format not in (None, *SAMPLE_FORMATS):
            raise ValueError(f"sample_format must be one of {', '.join(SAMPLE_FORMATS)}")
        if self.rate is not None:
            check_rate(self.rate)
        if not abs(self.mounting or 0) <= 360:
            raise ValueError("mounting must be -360 to 360 degrees")
        self.microphones(self.pair, self.echo_channel)

    def microphones(self, pair: tuple[int, ...], echo_channel: int | None) -> Microphones:
        """The array in the frame of `pair`, or one microphone alone."""
        if not 1 <= len(set(pair)) == len(pair) <= 2 or not set(pair) <= set(self.positions):
            raise ValueError(
                f"choose one or two of the microphones of {self.title}, which are on channels "
                f"{', '.join(map(str, self.positions))}"
            )
        if len(pair) == 1:
            return Microphones(pair, ((0.0, 0.0),), echo_channel, self.mounting or 0.0)
        places = {c: complex(*xy) for c, xy in self.positions.items() if c != echo_channel}
        axis = places[pair[1]] - places[pair[0]]
        if not SPACING_RANGE[0] <= abs(axis) <= SPACING_RANGE[1]:
            raise ValueError(
                "the pair must be {} to {} metres apart, seen from above, and microphones {} and "
                "{} are {:g}".format(*SPACING_RANGE, *pair, abs(axis))
            )
        channels = (*pair, *(channel for channel in places if channel not in pair))
        turned = [(places[c] - places[pair[0]]) * abs(axis) / axis for c in channels]
        # Ahead is a quarter turn clockwise from x, so that azimuth grows to the left (REP 103).
        positions = tuple((round(z.real, 9) + 0.0, round(-z.imag, 9) + 0.0) for z in turned)
        turn = 0.0
        if self.mounting is not None and len(self.pair) == 2:
            first, second = (complex(*self.positions[channel]) for channel in self.pair)
            turn = math.degrees(cmath.phase(axis / (second - first)))
        if abs(turn) > 90 and in_a_line(positions):  # or bearings would be the mirror's, behind
            return self.microphones(pair[::-1], echo_channel)
        return Microphones(channels, positions, echo_channel, (self.mounting or 0.0) + turn)


def profile_names() -> list[str]:
    """The names of the built-in profiles."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.json"))


def profile_source(value: Any) -> str:
    """What `load_profile` takes, from a name, a path, a `Profile`, a dict or positions alone."""
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Profile):
        return to_json(_stored(value))
    if isinstance(value, Mapping | list | tuple) or hasattr(value, "tolist"):
        return to_json(value)
    raise TypeError(value)


def load_profile(name: str) -> Profile:
    """A built-in profile by its name, or a user's own by its file's path or as JSON text."""
    path = _BUILT_IN / f"{name}.json" if name in profile_names() else Path(name)
    is_file = os.path.isfile(path)  # noqa: PTH113 (Path's raises for a name that is too long)
    if not is_file and not name.lstrip().startswith(("{", "[")):
        raise ValueError(
            f"unknown array {name!r}: give a profile file or one of {', '.join(profile_names())}"
        )
    try:
        fields = read_fields(path.read_bytes() if is_file else name)
        used = [*fields["positions"], fields.get("echo_channel", 0)]
        defaults = {
            "title": name if is_file else "the array",
            "n_channels": max(used) + 1,
            "pair": _first_pair(fields["positions"]),
        }
        return Profile(name=name, **defaults | fields)
    except ValueError as error:
        raise ValueError(
            f"{name if is_file else '`array`'} is not an array profile: {error} "
            "(docs/arrays.md shows the format)"
        ) from error


def save_profile(profile: Profile, path: Path) -> None:
    """Write the file that `load_profile` reads, with a field on each line."""
    lines = (f'  "{name}": {to_json(value)}' for name, value in _stored(profile).items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _stored(profile: Profile) -> dict[str, Any]:
    """The fields that are set, under the oldest version that has them all."""
    fields = dataclasses.asdict(profile)
    del fields["name"]
    version = 1 if profile.mounting is None else PROFILE_VERSION
    unset = [name for name, value in fields.items() if to_json(value) in ("null", '""', "[]")]
    return {"version": version, **{name: fields[name] for name in fields if name not in unset}}


def _first_pair(positions: dict[int, Position]) -> tuple[int, ...]:
    """The first two microphones whose distance suits a pair; failing that, the first two."""
    low, high = SPACING_RANGE
    pairs = itertools.combinations(positions, 2)
    suited = (pair for pair in pairs if low <= math.dist(*map(positions.__getitem__, pair)) <= high)
    return next(suited, tuple(positions)[:2])


def recognise(device_name: str) -> Profile | None:
    """The built-in profile for a sound device; sound servers differ in case and punctuation."""

    def plain(text: str) -> str:
        return re.sub(r"[\W_]", "", text).lower()

    for profile in map(load_profile, profile_names()):
        if any(plain(known) in plain(device_name) for known in profile.device_names):
            return profile
    return None
