"""What each of the loudspeaker's terms adds to the echo, so that its weight can be learned.

Only the path's first partition is used. The rest adds noise to a step, but no bias.
"""

import math

from robaudio.compiled.arithmetic import single
from robaudio.compiled.jit import kernel, stay_out_of_line
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.echo.blocks import Transform, copy, forward_rows
from robaudio.pipeline.echo.loudspeaker import FITTED_BINS, TERMS, learn_distortion
from robaudio.pipeline.echo.path import Path
from robaudio.pipeline.echo.playback import Playback

_BATCH = 4  # transforms
_LOUD = 0.2  # of the reference's peak; a quieter block says little of distortion
_YOUNG = 400  # blocks. After those, only the loudest are used, and one in three of the loud ones
_LOUDEST, _THRIFT = 0.6, 3


class Tracing(Struct):
    """Its spectra are whitened, and laid in a row: real parts, then imaginary ones."""

    blocks: int
    response: Floats = array(2 * FITTED_BINS)
    effects: Floats = array(TERMS, 2 * FITTED_BINS)
    error: Floats = array(2 * FITTED_BINS)


@kernel
def _whiten(tracing: Tracing, path: Path, lead: int, fraction: float) -> None:
    """Weigh the error and the response, and delay that by the `fraction` that the terms lack."""
    angle = -fraction * math.pi / single(BINS)
    cosine, sine, real, imag = math.cos(angle), math.sin(angle), 1.0, 0.0
    for k in range(FITTED_BINS):
        size = math.sqrt(path.weights[lead, k])
        tracing.error[k] = size * path.errors[lead, 0, k]
        tracing.error[FITTED_BINS + k] = size * path.errors[lead, 1, k]
        a, b = size * path.responses[lead, 0, 0, k], size * path.responses[lead, 0, 1, k]
        tracing.response[k] = a * real - b * imag
        tracing.response[FITTED_BINS + k] = a * imag + b * real
        real, imag = real * cosine - imag * sine, real * sine + imag * cosine


@kernel
def _filter(bins: Complexes, response: Floats, effect: Floats) -> None:
    stay_out_of_line()
    for k in range(FITTED_BINS):
        a, b, c, d = bins[k].real, bins[k].imag, response[k], response[FITTED_BINS + k]
        effect[k], effect[FITTED_BINS + k] = a * c - b * d, a * d + b * c


@kernel
def learn_loudspeaker(
    tracing: Tracing, playback: Playback, path: Path, transform: Transform, lead: int
) -> None:
    tracing.blocks += 1
    thrifty = tracing.blocks > _YOUNG and tracing.blocks % _THRIFT > 0
    if playback.peak <= (_LOUDEST if thrifty else _LOUD) * playback.speaker.peak:
        return
    _whiten(tracing, path, lead, single(playback.clock.delay % 1))
    for first in range(0, TERMS, _BATCH):
        for row in range(_BATCH):
            copy(playback.term_frames[first + row], transform.many_frames[row])
        forward_rows(transform, _BATCH)
        for row in range(_BATCH):
            _filter(transform.many_bins[row], tracing.response[:], tracing.effects[first + row])
    learn_distortion(playback.speaker, tracing.effects[:], tracing.error[:])
