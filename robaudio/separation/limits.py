"""How much input each family of methods takes. The command checks before it reads a file."""

import numbers
import re
from dataclasses import dataclass
from pathlib import Path

from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.core.limits import check_rate

FEWEST_SAMPLES = 2000
SHORTEST = 1.0  # s
MOST_VALUES = 600_000_000  # samples × channels: an hour of ten channels at 16 kHz, or 2.4 GB


_MEMORY_REPORT = Path("/proc/meminfo")


class ChannelError(ValueError):
    """Its remedy is another choice of channels, for which the command has an option."""


def check_count(keyword: str, value: object, most: int) -> None:
    if not (isinstance(value, numbers.Integral) and 1 <= int(value) <= most):
        raise ValueError(f"`{keyword}` must be a whole number from 1 to {most}, not {value!r}")


def check_memory(needed: float) -> None:
    """Refuse work that needs more bytes than are free: Linux would grant them, and then kill."""
    if not _MEMORY_REPORT.exists():
        return
    kibibytes = re.findall(r"(?:MemAvailable|SwapFree): *(\d+)", _MEMORY_REPORT.read_text())
    if kibibytes and needed > (free := 1024 * sum(map(int, kibibytes))):
        raise ValueError(
            f"separating this needs about {needed / 1e9:.2g} GB of memory and {free / 1e9:.2g} GB "
            "are free: cut it into parts, or use fewer channels"
        )


@dataclass(frozen=True)
class Limits:
    most_channels: int
    most_minutes: float

    def check(self, n_samples: int, n_channels: int, rate: int | None) -> None:
        self.check_size(n_samples, n_channels, rate)
        fewest = SHORTEST * rate if rate else FEWEST_SAMPLES
        if n_samples < fewest:
            raise ValueError(
                f"the input is too short to separate: it has {n_samples} samples and needs "
                f"{fewest:.0f}; five seconds or more work best"
            )

    def check_size(self, n_samples: int, n_channels: int, rate: int | None) -> None:
        """The checks that also hold for the part of an input read so far."""
        if rate is not None:
            check_rate(rate)
        if n_channels < 2:
            raise ValueError("separation needs at least 2 channels: for one, try robaudio enhance")
        if n_channels > self.most_channels:
            raise ChannelError(
                f"this method takes up to {self.most_channels} channels, not {n_channels}, and "
                "audio is shaped (samples, channels): choose some"
            )
        if rate and n_samples > self.most_minutes * 60 * rate:
            raise ValueError(
                f"the input is longer than this method's limit of {self.most_minutes:g} minutes: "
                "cut it into parts"
            )
        if n_samples * n_channels > MOST_VALUES:
            raise ValueError(
                f"the input has over {MOST_VALUES:,} samples in all its channels: cut it into parts"
            )


INSTANTANEOUS = Limits(most_channels=16, most_minutes=120)
CONVOLUTIVE = Limits(most_channels=MOST_MICROPHONES, most_minutes=10)
