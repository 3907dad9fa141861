"""One direction, from votes that fade only as new ones arrive, so that it holds through pauses."""

from robaudio.compiled.arithmetic import clip
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.dsp.directions import (
    DIRECTIONS,
    DirectionFinder,
    azimuth_of,
    highest,
    point_of,
    points_apart,
)

_MEMORY = 10.0  # summed weight after which old evidence has faded to 1/e
_FADE = 0.03  # and its further loss in each frame of speech, however faint
_PRIOR_WIDTH = 30.0  # degrees
_SURE_FIT = 1.2  # mean log likelihood of the votes for a near talker in a dry room


class Bearing(Struct):
    azimuth: float  # degrees, in the array's frame
    confidence: float
    weight: float  # of the votes in `evidence`
    added: float  # in this frame
    evidence: Floats = array(DIRECTIONS)  # log likelihood


@inline
def add_vote(bearing: Bearing, finder: DirectionFinder, weight: float) -> None:
    bearing.added += weight
    for d in range(DIRECTIONS):
        bearing.evidence[d] += weight * finder.log_likelihood[d]


@kernel
def count_votes(
    bearing: Bearing, finder: DirectionFinder, probability: float, haste: float
) -> None:
    """End a frame. `haste` scales the fading."""
    if bearing.added < 1e-3:
        return
    fading = (
        _MEMORY / (_MEMORY + min(bearing.added, 0.2 * _MEMORY)) * (1.0 - _FADE * probability**2)
    )
    fading = 1.0 - haste * (1.0 - fading)
    bearing.weight, bearing.added = (bearing.weight + bearing.added) * fading, 0.0
    for d in range(DIRECTIONS):
        bearing.evidence[d] *= fading
    peak = highest(bearing.evidence[:])
    bearing.azimuth = azimuth_of(finder, bearing.evidence[:], peak)
    fit = bearing.evidence[peak] / (bearing.weight * _SURE_FIT)
    bearing.confidence = clip(fit, 0.0, 1.0) * min(1.0, 2.0 * bearing.weight / _MEMORY)


@kernel
def relocate(bearing: Bearing, finder: DirectionFinder, azimuth: float, weight: float) -> None:
    """Forget the votes, and begin as if `weight` of them had been for this azimuth."""
    bearing.azimuth, bearing.weight, bearing.added = azimuth, weight, 0.0
    point = point_of(finder, azimuth)
    for d in range(DIRECTIONS):
        off = points_apart(finder, d, point) / _PRIOR_WIDTH
        bearing.evidence[d] = weight * max(0.8 - off * off, -1.0)
