"""Why no echo is found: a coarse, slow search from half a second early to 3.5 s late."""

from robaudio.compiled.arithmetic import follow, single
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.pipeline.echo.search import Search, correlate

_EARLIEST, _LAGS = 32, 256  # blocks
_BINS, _STRIDE = 32, 3  # of the search's bins, so that a voice's harmonics favour no lag
_RATE = 0.01
_CLEAR = 6.0  # times the strength of chance, which reaches about half of that


class Survey(Struct):
    blocks: int
    clear: bool
    lag: int  # blocks, if it is clear
    heard: Floats = array(_EARLIEST + 1, 2, _BINS)  # phases
    played: Floats = array(_LAGS, 2, _BINS)
    sounded: Floats = array(_LAGS)
    crossed: Floats = array(_LAGS, 2, _BINS)
    chances: Floats = array(_LAGS)


@kernel
def look_further(survey: Survey, search: Search) -> None:
    """Take in the block that the search has just listened to."""
    now = survey.blocks = survey.blocks + 1
    heard, played = survey.heard[now % (_EARLIEST + 1)], survey.played[now % _LAGS]
    for part in range(2):
        for b in range(_BINS):
            heard[part, b] = search.heard[part, _STRIDE * b + 24]
            played[part, b] = search.played[search.newest, part, _STRIDE * b + 24]
    survey.sounded[now % _LAGS] = search.sounded[search.newest]
    heard, most = survey.heard[(now + 1) % (_EARLIEST + 1)], 0.0
    for lag in range(_LAGS):
        at = (now - lag) % _LAGS
        strength = correlate(heard, survey.played[at], survey.crossed[lag], _RATE)
        survey.chances[lag] = follow(survey.chances[lag], survey.sounded[at], 2.0 * _RATE)
        strength /= single(_BINS) * 0.5 * _RATE * (survey.chances[lag] + 0.1)
        if strength > most:
            most, survey.lag = strength, lag - _EARLIEST
    survey.clear = most > _CLEAR
