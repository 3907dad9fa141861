"""The rate, the framing and the room for talkers with which the chain works."""

import numpy as np

RATE = 16_000
FRAME = 512
HOP = 256
LOW_LATENCY_HOP = 64
BINS = FRAME // 2  # that are enhanced; a spectrum has one more, at 8 kHz
MOST_TALKERS = 4
FREQUENCIES = np.arange(BINS) * RATE / FRAME
