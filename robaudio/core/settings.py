"""The one set of settings behind the API, the command line and the ROS node."""

import dataclasses
import difflib
import numbers
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from robaudio.core.geometry import (
    MOST_MICROPHONES,
    SPACING_RANGE,
    Microphones,
    Profile,
    load_profile,
    profile_source,
)
from robaudio.core.limits import MOST_CHANNELS, MOST_TALKERS

SOLVERS = (
    "kurtosis",
    "laplacian",
    "pdf",
    "joint-pdf",
    "doa",
    "kurtosis-doa",
    "laplacian-doa",
    "pdf-doa",
    "joint-pdf-doa",
)
SUPPRESSORS = ("learned", "subtraction", "none")
MODES = ("asr", "listen")
DEFAULT_SPACING = 0.0215  # m; assumed until it is measured


@dataclass(frozen=True)
class Kind:
    """The values that a setting takes. `convert` also accepts them as text."""

    placeholder: str
    accepted: str
    convert: Callable[[Any], Any]  # raises ValueError or TypeError


def _require(condition: bool, value: Any) -> Any:
    if not condition:
        raise ValueError(value)
    return value


def _number(placeholder: str, low: float, high: float) -> Kind:
    return Kind(
        placeholder,
        f"{low:g} to {high:g} {placeholder.lower().replace('db', 'dB')}",
        lambda value: _require(
            type(value) is not bool and low <= float(value) <= high, float(value)
        ),
    )


def _choice(choices: tuple[str, ...]) -> Kind:
    accepted = f"one of {', '.join(choices)}"
    return Kind("NAME", accepted, lambda value: _require(value in choices, value))


def _to_channel(value: Any) -> int:
    _require(isinstance(value, numbers.Integral | str) and type(value) is not bool, value)
    return int(_require(0 <= int(value) < MOST_CHANNELS, value))


def _to_channels(value: Any) -> tuple[int, ...]:
    listed = str(value).split(",") if isinstance(value, numbers.Integral | str) else value
    channels = tuple(map(_to_channel, listed))
    _require(1 <= len(set(channels)) == len(channels) <= 2, value)
    return channels


def _to_talkers(value: Any) -> int:
    _require(isinstance(value, numbers.Integral | str) and type(value) is not bool, value)
    return int(_require(1 <= int(value) <= MOST_TALKERS, value))


def _to_output_rate(value: Any) -> int:
    return int(_require(float(value) in (16000, 48000), float(value)))


def _to_sectors(value: Any) -> tuple[tuple[float, float], ...]:
    """From pairs, from their angles in one flat list, or from text such as 110:160,-30:-10."""
    if isinstance(value, str):
        value = [sector.split(":") for sector in value.split(",") if sector.strip()]
    listed = list(_require(not isinstance(value, bytes | dict), value))
    if all(isinstance(angle, numbers.Real) for angle in listed):
        listed = list(zip(listed[::2], listed[1::2], strict=True))
    _require(not any(isinstance(sector, str) for sector in listed), value)
    return tuple((_DEGREES.convert(first), _DEGREES.convert(last)) for first, last in listed)


def _to_path(value: Any) -> str:
    return os.fsdecode(_require(value != "", value))


_DECIBELS = _number("DB", -60, 80)
_DEGREES = _number("DEGREES", -360, 360)
_GAIN = Kind(
    "DB|auto",
    f"auto or {_DECIBELS.accepted}",
    lambda value: value if value == "auto" else _DECIBELS.convert(value),
)
_SHARE = Kind("0..1", "0 to 1", _number("", 0, 1).convert)
_SECTORS = Kind("FROM:TO", "pairs of angles from -360 to 360 degrees, such as 110:160", _to_sectors)
_SWITCH = Kind("", "true or false", lambda value: bool(_require(value in (True, False), value)))


def _setting(default: Any, kind: Kind, meaning: str) -> Any:
    return dataclasses.field(default=default, metadata={"kind": kind, "meaning": meaning})


@dataclass(frozen=True, init=False)
class Settings:
    """What the front end does. An unknown keyword or a bad value raises ValueError."""

    spacing: float | None = _setting(
        None,
        _number("METRES", *SPACING_RANGE),
        "Distance between the two microphones. Unset: the profile's, or else it is measured.",
    )
    channels: tuple[int, ...] | None = _setting(
        None,
        Kind("A,B", "one or two different channel numbers from 0, such as 1,2", _to_channels),
        "The channels of the pair. Unset: the profile's, or else all that prove to be microphones.",
    )
    array: str | None = _setting(
        None,
        Kind("NAME|FILE", "a profile's name, file or fields", profile_source),
        "The microphone array. Live devices are also recognised by their names.",
    )
    solver: str = _setting(
        "laplacian-doa",
        _choice(SOLVERS),
        "How speech is told from noise in each frequency bin after ICA.",
    )
    suppressor: str = _setting(
        "learned",
        _choice(SUPPRESSORS),
        "What removes the noise: subtraction needs no weights, none passes the first microphone.",
    )
    weights: str | None = _setting(
        None,
        Kind("FILE", "a file's path", _to_path),
        "Weights from `robaudio train`, in place of the shipped ones.",
    )
    mode: str = _setting(
        "asr",
        _choice(MODES),
        "asr leaves the noise that recognisers prefer to damaged speech; listen removes the most.",
    )
    gain: float | str | None = _setting(
        None,
        _GAIN,
        "Output gain; auto brings speech to about -26 dBFS. Unset: auto when live, else 0.",
    )
    output_rate: int = _setting(
        16000,
        Kind("HZ", "16000 or 48000", _to_output_rate),
        "48000 adds the band above 8 kHz, for people to hear. Utterances stay at 16000.",
    )
    low_latency: bool = _setting(
        False, _SWITCH, "Shorter hops and delay, for more CPU and slightly less suppression."
    )
    direction: float | None = _setting(
        None, _DEGREES, "Listen toward this azimuth alone. Unset: hear everyone."
    )
    width: float = _setting(
        30.0, _number("DEGREES", 1, 360), "The whole angle that is heard around `direction`."
    )
    ignore: tuple[tuple[float, float], ...] | None = _setting(
        None,
        _SECTORS,
        "Sectors whose voices are not heard, each anticlockwise from one azimuth to the next.",
    )
    talkers: int = _setting(
        2,
        Kind("N", f"a whole number from 1 to {MOST_TALKERS}", _to_talkers),
        "How many people who speak at once each get their own audio.",
    )
    sensitivity: float = _setting(
        0.5, _SHARE, "How readily speech starts: more misses fewer words, and starts falsely more."
    )
    barge_in: float = _setting(0.5, _SHARE, "The same, while the robot itself is talking.")
    echo_channel: int | None = _setting(
        None,
        Kind("N", "a channel number from 0", _to_channel),
        "The input channel that carries what the loudspeaker plays, to cancel its echo.",
    )
    mounting: float = _setting(
        0.0,
        _DEGREES,
        "Where the pair's broadside points in the robot's frame, positive to the left.",
    )
    pause: float = _setting(
        0.5, _number("SECONDS", 0.05, 10), "The silence that closes an utterance."
    )
    longest_utterance: float = _setting(
        30.0, _number("SECONDS", 1, 600), "Longer utterances are cut at this length."
    )

    def __init__(self, **given: Any) -> None:
        fields = {field.name: field for field in dataclasses.fields(self)}
        for name in sorted(given.keys() - fields.keys()):
            known = difflib.get_close_matches(name, fields, n=1) or fields
            raise ValueError(f"unknown setting {name!r}: use {', '.join(known)}")
        for name, field in fields.items():
            value, kind = given.get(name), field.metadata["kind"]
            try:
                converted = field.default if value is None else kind.convert(value)
            except (ValueError, TypeError, OverflowError):
                raise ValueError(f"`{name}` must be {kind.accepted}, not {value!r}") from None
            object.__setattr__(self, name, converted)
        vars(self)["_given"] = frozenset(name for name in given if given[name] is not None)
        self._check_together()

    @property
    def given(self) -> frozenset[str]:
        """The names of those that were set, even if to their defaults."""
        return vars(self)["_given"]

    def _check_together(self) -> None:
        profile = self.profile
        pair = self.channels or (profile.pair if profile else ())
        if self.echo_channel in pair:
            raise ValueError(f"`echo_channel={self.echo_channel}` is a microphone: choose another")
        own = profile.microphones(pair, self.echo_channel).spacing if profile else None
        if own is not None and self.spacing is not None and abs(self.spacing - own) > 1e-5:
            raise ValueError(
                "the array's profile sets the spacing: give `array` or `spacing`, not both"
            )
        if self.weights and self.suppressor != "learned":
            raise ValueError("`weights` are for the learned `suppressor`: drop one of the two")

    @property
    def profile(self) -> Profile | None:
        """The profile that `array` names."""
        return None if self.array is None else load_profile(self.array)

    def keywords(self) -> dict[str, Any]:
        """These settings as the keywords of `enhance`, `FrontEnd` and `listen`."""
        return dataclasses.asdict(self)

    def microphones(self, n_channels: int) -> Microphones:
        """Which of an input's `n_channels` to use, and where those microphones are."""
        if not 1 <= n_channels <= MOST_CHANNELS:
            raise ValueError(
                f"the input has {n_channels} channels and the limit is 1 to {MOST_CHANNELS}; "
                "audio is shaped (samples, channels)"
            )
        profile, echo = self.profile, self.echo_channel
        if profile:
            echo = profile.echo_channel if echo is None else echo
            chosen = profile.microphones(self.channels or profile.pair, echo)
            remedy = f"{profile.title} has {profile.n_channels}. {profile.advice}".strip()
        else:
            channels = self.channels or tuple(c for c in range(n_channels) if c != echo)
            candidates = len(channels) if len(channels) > 2 else 0
            if not channels:
                raise ValueError("the input's only channel is the `echo_channel`: drop that")
            places = (0.0, 0.0), (self.spacing or DEFAULT_SPACING, 0.0)
            chosen = Microphones(
                channels[:MOST_MICROPHONES],
                places[: len(channels)],
                echo,
                candidates=candidates,
                is_assumed=self.spacing is None,
            )
            remedy = "channels count from 0"
        highest = max(*chosen.channels, echo or 0)
        if highest >= n_channels:
            raise ValueError(f"no channel {highest} in an input of {n_channels}: {remedy}")
        return dataclasses.replace(chosen, mounting=chosen.mounting + self.mounting)
