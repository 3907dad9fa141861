"""What the page draws of every 16 ms: both spectra, the probability, the levels and the talkers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Floats
from robaudio.core.chunks import Chunk
from robaudio.core.constants import FRAME, HOP, MOST_TALKERS, RATE
from robaudio.core.geometry import MOST_MICROPHONES

BANDS = 80
FLOOR = -127.5  # dBFS at level 0 of a spectrum, whose steps are 0.5 dB
_KNEE = 700.0  # Hz, as in the mel scale

_TALKER = np.dtype(
    [("id", "<u4"), ("azimuth", "<f4"), ("ignored", "?"), ("heard", "?"), ("in_speech", "?")]
)
COLUMN = np.dtype(
    [
        ("spectra", "u1", (2, BANDS)),  # before and after, both without the output gain
        ("speech_probability", "<f4"),
        ("facing", "<f4"),
        ("robot_speaks", "?"),
        ("levels", "i1", MOST_MICROPHONES),  # dBFS
        ("talkers", _TALKER, MOST_TALKERS),
    ]
)


def _height(frequencies: Any) -> Any:
    """From 0 to 1, on the spectrograms' axis."""
    return np.log1p(frequencies / _KNEE) / np.log1p(RATE / 2 / _KNEE)


def _band_weights() -> Floats:
    """(bins, bands): triangles that average the power."""
    heights, centres = _height(np.fft.rfftfreq(FRAME, 1 / RATE)), (np.arange(BANDS) + 0.5) / BANDS
    weights = np.maximum(1 - BANDS * abs(heights[:, None] - centres), 0)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _offsets(record: np.dtype[Any]) -> dict[str, int]:
    return {"size": record.itemsize} | {name: at for name, (_, at, *_) in record.fields.items()}  # type: ignore[union-attr]


# All that the page must know to read columns.
LAYOUT = {
    "seconds": HOP / RATE,
    "bands": BANDS,
    "lanes": MOST_TALKERS,
    "column": _offsets(COLUMN),
    "talker": _offsets(_TALKER),
    "kilohertz": {khz: round(float(_height(1000 * khz)), 3) for khz in (1, 2, 4)},
}

_WEIGHTS = _band_weights()
_WINDOW = (np.hanning(FRAME) * 4 / FRAME).astype(np.float32)  # a full-scale sine is 0 dB
_IN_FRAME = np.arange(FRAME)
_LEAST_POWER = 10 ** (FLOOR / 10)


class Columns:
    """Give it every chunk in order."""

    def __init__(self) -> None:
        self._earlier = np.zeros((2, FRAME), np.float32)

    def add(self, chunk: Chunk) -> tuple[int, NDArray[Any]]:
        """The columns that the chunk completes, and the number of the first since time zero."""
        hops, hop, phases = chunk.hops, chunk.hop, HOP // chunk.hop
        sound = np.empty((2, FRAME + len(hops) * hop), np.float32)
        sound[:, :FRAME] = self._earlier
        before, after = (row.reshape(-1, hop) for row in sound[:, FRAME:])
        before[:] = hops["unprocessed"][:, :hop]
        after[:] = hops["speech"][:, :hop] * 10 ** (hops["gain_db"][:, None] / -20)
        self._earlier = sound[:, -FRAME:]

        skipped = (-1 - int(hops["index"][0])) % phases
        starts, last_hops = (
            np.arange(skipped + 1, len(hops) + 1, phases) * hop,
            hops[skipped::phases],
        )
        spectra = np.fft.rfft(sound[:, starts[:, None] + _IN_FRAME] * _WINDOW)
        power = np.minimum(np.square(abs(spectra)) @ _WEIGHTS + _LEAST_POWER, 1.0)

        columns = np.empty(len(starts), COLUMN)
        columns["spectra"] = (20 * np.log10(power) + (0.5 - 2 * FLOOR)).swapaxes(0, 1)
        for field in ("speech_probability", "facing", "robot_speaks"):
            columns[field] = last_hops[field]
        columns["levels"] = np.maximum(last_hops["microphones"]["levels"], -127)
        columns["talkers"] = last_hops["talkers"][list(_TALKER.names or ())]
        return (round(chunk.time * RATE) + (skipped + 1) * hop) // HOP - 1, columns
