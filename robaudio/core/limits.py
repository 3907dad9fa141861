"""The rates and channel counts that every interface accepts."""

import numbers

MOST_CHANNELS = 64
MOST_TALKERS = 4
RATE_RANGE = (8000, 192000)  # Hz


def check_rate(rate: float) -> int:
    """A sample rate within the limits, as a whole number of hertz."""
    low, high = RATE_RANGE
    if not (isinstance(rate, numbers.Real) and low <= rate <= high and rate == round(rate)):
        raise ValueError(f"the sample rate must be {low} to {high} Hz and whole, not {rate!r}")
    return round(rate)
