"""From the loudspeaker to each microphone: a Kalman filter in partitioned frequency blocks.

After Enzner and Vary (2006). Each coefficient has a variance, and moves by the share of the error
that the variances can explain. A person's voice therefore slows the learning, bin by bin, and
no double-talk detector is needed. The microphones share their variances.
"""

from robaudio.compiled.arithmetic import TINY_POWER, follow, single
from robaudio.compiled.jit import kernel, stay_out_of_line
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.pipeline.echo.blocks import (
    BLOCK,
    LINES,
    Transform,
    add_filtered,
    backward_rows,
    clear,
    copy,
    forward_rows,
    join,
    split,
)

PARTITIONS = 24  # 384 ms
_WANDERING = 1e-4  # variance that a coefficient gains in a block, over its power
_FIRST_DECAY, _DECAY = 0.2, 0.7  # expected of the path's power, from one partition to the next
_HEARD_BINS = 8, 200


class Path(Struct):
    newest: int  # in `played`, where older blocks follow
    constrained: int
    played: Floats = array(PARTITIONS, 2, LINES)
    responses: Floats = array(MOST_MICROPHONES, PARTITIONS, 2, LINES)
    variances: Floats = array(PARTITIONS, LINES)
    tails: Floats = array(MOST_MICROPHONES, 2, LINES)  # this block's echo of the earlier ones
    tail_doubt: Floats = array(LINES)
    estimates: Floats = array(MOST_MICROPHONES, 2, LINES)
    doubt: Floats = array(LINES)  # expected power of the estimate's error
    errors: Floats = array(MOST_MICROPHONES, 2, LINES)
    error_powers: Floats = array(MOST_MICROPHONES, LINES + 2)  # smoothed; bin k is at k + 1
    weights: Floats = array(MOST_MICROPHONES, LINES)  # 1 / the error's expected power


@kernel
def _add_doubt(played: Floats, variances: Floats, doubt: Floats) -> None:
    stay_out_of_line()
    for k in range(LINES):
        doubt[k] += variances[k] * (played[0, k] * played[0, k] + played[1, k] * played[1, k])


@kernel
def begin_block(path: Path, microphones: int) -> None:
    """Make room for a new block in `played`, and sum the echo that it inherits."""
    path.newest = (path.newest + PARTITIONS - 1) % PARTITIONS
    clear(path.tail_doubt[:])
    for m in range(microphones):
        clear(path.tails[m, 0])
        clear(path.tails[m, 1])
    for p in range(1, PARTITIONS):
        played = path.played[(path.newest + p) % PARTITIONS]
        _add_doubt(played, path.variances[p], path.tail_doubt[:])
        for m in range(microphones):
            add_filtered(played, path.responses[m, p], path.tails[m])


@kernel
def predict(path: Path, microphones: int) -> None:
    """Fill `estimates` and `doubt` from as much of the newest block as has been played."""
    copy(path.tail_doubt[:], path.doubt[:])
    _add_doubt(path.played[path.newest], path.variances[0], path.doubt[:])
    for m in range(microphones):
        copy(path.tails[m, 0], path.estimates[m, 0])
        copy(path.tails[m, 1], path.estimates[m, 1])
        add_filtered(path.played[path.newest], path.responses[m, 0], path.estimates[m])


@kernel
def weigh(path: Path, m: int) -> None:
    """Set a microphone's `weights`. With another's, its filter could diverge unchecked."""
    error, smoothed, weights = path.errors[m], path.error_powers[m], path.weights[m]
    for k in range(LINES):
        now = error[0, k] * error[0, k] + error[1, k] * error[1, k]
        smoothed[k + 1] = follow(smoothed[k + 1], now, 0.4)
    for k in range(LINES):
        other = smoothed[k + 1] + 0.5 * (smoothed[k] + smoothed[k + 2])
        weights[k] = 1.0 / (path.doubt[k] + other + TINY_POWER)


@kernel
def _update_variances(played: Floats, weights: Floats, response: Floats, variances: Floats) -> None:
    stay_out_of_line()
    for k in range(LINES):
        level = played[0, k] * played[0, k] + played[1, k] * played[1, k]
        size = response[0, k] * response[0, k] + response[1, k] * response[1, k]
        variances[k] += _WANDERING * size - 0.5 * variances[k] * weights[k] * level * variances[k]


@kernel
def _correct(played: Floats, error: Floats, variances: Floats, response: Floats) -> None:
    stay_out_of_line()
    for k in range(LINES):
        a, b, c, d = played[0, k], played[1, k], error[0, k], error[1, k]
        response[0, k] += variances[k] * (a * c + b * d)
        response[1, k] += variances[k] * (a * d - b * c)


@kernel
def learn_path(path: Path, transform: Transform, microphones: int, lead: int) -> None:
    """It leaves `errors` multiplied by their `weights`."""
    for m in range(microphones):
        error, weights = path.errors[m], path.weights[m]
        for k in range(LINES):
            error[0, k] *= weights[k]
            error[1, k] *= weights[k]
    for p in range(PARTITIONS):
        played, variances = path.played[(path.newest + p) % PARTITIONS], path.variances[p]
        for m in range(microphones):
            _correct(played, path.errors[m], variances, path.responses[m, p])
        _update_variances(played, path.weights[lead], path.responses[lead, p], variances)
    # A partition must stay one block long. That takes two transforms, so later ones take turns.
    path.constrained = path.constrained % (PARTITIONS - 1) + 1
    rows = 2 * microphones
    for row in range(rows):
        join(path.responses[row // 2, row % 2 * path.constrained], transform.many_bins[row])
    backward_rows(transform, rows)
    for row in range(rows):
        clear(transform.many_frames[row][BLOCK:])
    forward_rows(transform, rows)
    for row in range(rows):
        split(transform.many_bins[row], path.responses[row // 2, row % 2 * path.constrained])


@kernel
def unsettle(path: Path, lead: int, unknown: float, changed: float) -> None:
    """Raise the variances, for an `unknown` path's power, and a share of the known one's."""
    for p in range(PARTITIONS):
        response, known = path.responses[lead, p], 0.0
        for k in range(_HEARD_BINS[0], _HEARD_BINS[1]):
            known += response[0, k] * response[0, k] + response[1, k] * response[1, k]
        least = unknown + changed * known / single(_HEARD_BINS[1] - _HEARD_BINS[0])
        for k in range(LINES):
            path.variances[p, k] = path.variances[p, k] if path.variances[p, k] > least else least
        unknown *= _DECAY if p else _FIRST_DECAY


@kernel
def forget(path: Path) -> None:
    for p in range(PARTITIONS):
        clear(path.variances[p])
        for part in range(2):
            clear(path.played[p, part])
            for m in range(MOST_MICROPHONES):
                clear(path.responses[m, p, part])
