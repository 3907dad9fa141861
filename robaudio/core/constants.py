"""The rate, the framing and the room for talkers with which the chain works."""

import numpy as np

from robaudio.core.limits import MOST_TALKERS as MOST_TALKERS  # `--help` must not load NumPy

RATE = 16_000
FULL_RATE = 48_000  # the other `output_rate`
FRAME = 512
HOP = 256
LOW_LATENCY_HOP = 64
# With a shorter hop, several states take turns, so that each still steps every 16 ms: on a tick.
PHASES = HOP // LOW_LATENCY_HOP
BINS = FRAME // 2  # that are enhanced; a spectrum has one more, at 8 kHz
FREQUENCIES = np.arange(BINS) * RATE / FRAME
