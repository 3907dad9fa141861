"""From the loudspeaker to each microphone: a Kalman filter in partitioned frequency blocks.

After Enzner and Vary (2006). Each coefficient has a variance, and moves by the share of the error
that the variances can explain. A person's voice therefore slows the learning, bin by bin, and
no double-talk detector is needed. A coefficient that keeps moving one way is less well known than
its variance says, and gains variance. The microphones share their variances.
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

PARTITIONS = 24  # 384 ms. A stereo reference's side has as many again, after those of its middle.
_STEP = 1.8  # the error fills half of a frame, so a full step would be 2
_CERTAINTY = 0.6  # share of the textbook's fall in variance: frames overlap, and voices repeat
_WANDERING = 1e-6  # variance that a coefficient gains in a block, over its power
_TREND_RATE, _TREND_VARIANCE = 0.065, 14.0
_FIRST_DECAY, _DECAY = 0.1, 0.67  # expected of the path's power, from one partition to the next
_HEARD_BINS = 8, 200


class Path(Struct):
    microphones: int
    partitions: int  # in use
    newest: int  # in `played`, where older blocks follow
    blocks: int  # learned from
    played: Floats = array(2 * PARTITIONS, 2, LINES)
    responses: Floats = array(MOST_MICROPHONES, 2 * PARTITIONS, 2, LINES)
    trusted: Floats = array(MOST_MICROPHONES, 2 * PARTITIONS, 2, LINES)  # as they last worked
    variances: Floats = array(2 * PARTITIONS, LINES)
    trends: Floats = array(2 * PARTITIONS, 2, LINES)  # mean steps, at the lead microphone
    first_step: Floats = array(2, LINES)  # the last, of its first partition
    first_weights: Floats = array(LINES)  # how much each bin of that step knew
    tails: Floats = array(MOST_MICROPHONES, 2, LINES)  # this block's echo of the earlier ones
    tail_doubt: Floats = array(LINES)
    estimates: Floats = array(MOST_MICROPHONES, 2, LINES)
    doubt: Floats = array(LINES)  # expected power of the estimate's error
    errors: Floats = array(MOST_MICROPHONES, 2, LINES)
    error_powers: Floats = array(MOST_MICROPHONES, LINES)  # smoothed
    weights: Floats = array(MOST_MICROPHONES, LINES)  # 1 / the error's expected power


@kernel
def slot_of(path: Path, partition: int) -> int:
    """Where in `played` the block lies that a partition filters now."""
    age = partition % PARTITIONS
    return partition - age + (path.newest + age) % PARTITIONS


@kernel
def _add_doubt(played: Floats, variances: Floats, doubt: Floats) -> None:
    stay_out_of_line()
    for k in range(LINES):
        doubt[k] += variances[k] * (played[0, k] * played[0, k] + played[1, k] * played[1, k])


@kernel
def make_room(path: Path, lanes: int) -> None:
    path.newest, path.partitions = (path.newest + PARTITIONS - 1) % PARTITIONS, lanes * PARTITIONS


@kernel
def sum_tails(path: Path) -> None:
    """The echo that a new block inherits."""
    clear(path.tail_doubt[:])
    for m in range(path.microphones):
        clear(path.tails[m, 0])
        clear(path.tails[m, 1])
    for p in range(path.partitions):
        if p % PARTITIONS:
            played = path.played[slot_of(path, p)]
            _add_doubt(played, path.variances[p], path.tail_doubt[:])
            for m in range(path.microphones):
                add_filtered(played, path.responses[m, p], path.tails[m])


@kernel
def predict(path: Path) -> None:
    """Fill `estimates` and `doubt` from as much of the newest block as has been played."""
    copy(path.tail_doubt[:], path.doubt[:])
    for m in range(path.microphones):
        _copy_spectrum(path.tails[m], path.estimates[m])
    for p in range(0, path.partitions, PARTITIONS):
        played = path.played[slot_of(path, p)]
        _add_doubt(played, path.variances[p], path.doubt[:])
        for m in range(path.microphones):
            add_filtered(played, path.responses[m, p], path.estimates[m])


@kernel
def _copy_spectrum(source: Floats, target: Floats) -> None:
    copy(source[0], target[0])
    copy(source[1], target[1])


@kernel
def weigh(path: Path, m: int) -> None:
    """Set a microphone's `weights`. With another's, its filter could diverge unchecked."""
    stay_out_of_line()
    error, smoothed, doubt = path.errors[m], path.error_powers[m], path.doubt
    for k in range(LINES):
        now = error[0, k] * error[0, k] + error[1, k] * error[1, k]
        smoothed[k] = follow(smoothed[k], now, 0.15)
    for k in range(LINES - 2):  # a bin's neighbours leak into it
        beside = 0.1 * (doubt[k] + doubt[k + 2]) + 0.5 * (smoothed[k] + smoothed[k + 2])
        path.weights[m, k + 1] = 1.0 / (doubt[k + 1] + 1.5 * smoothed[k + 1] + beside + TINY_POWER)
    path.weights[m, 0] = 1.0 / (doubt[0] + doubt[1] + 1.5 * smoothed[0] + smoothed[1] + TINY_POWER)


@kernel
def _correct(played: Floats, error: Floats, variances: Floats, response: Floats) -> None:
    stay_out_of_line()
    for k in range(LINES):
        a, b, c, d = played[0, k], played[1, k], error[0, k], error[1, k]
        response[0, k] += variances[k] * (a * c + b * d)
        response[1, k] += variances[k] * (a * d - b * c)


@kernel
def _update_variances(path: Path, p: int, lead: int) -> None:
    stay_out_of_line()
    played, error, response = (
        path.played[slot_of(path, p)],
        path.errors[lead],
        path.responses[lead, p],
    )
    variances, trend, weights = path.variances[p], path.trends[p], path.weights[lead]
    for k in range(LINES):
        a, b, c, d, variance = played[0, k], played[1, k], error[0, k], error[1, k], variances[k]
        # The offset keeps the trends, and their squares, from fading into denormal numbers.
        real = trend[0, k] + _TREND_RATE * (variance * (a * c + b * d) + 1e-12 - trend[0, k])
        imag = trend[1, k] + _TREND_RATE * (variance * (a * d - b * c) + 1e-12 - trend[1, k])
        size = response[0, k] * response[0, k] + response[1, k] * response[1, k]
        gained = _WANDERING * size + _TREND_VARIANCE * (real * real + imag * imag)
        learned = _CERTAINTY * variance * weights[k] * (a * a + b * b) * variance
        trend[0, k], trend[1, k], variances[k] = real, imag, variance + gained - learned


@kernel
def _constrain(path: Path, transform: Transform, first: int) -> None:
    """A partition must stay one block long. That takes two transforms, so later ones take turns."""
    rows, later = 2 * path.microphones, path.blocks % (PARTITIONS - 1) + 1
    for row in range(rows):
        join(path.responses[row // 2, first + row % 2 * later], transform.many_bins[row])
    backward_rows(transform, rows)
    for row in range(rows):
        clear(transform.many_frames[row][BLOCK:])
    forward_rows(transform, rows)
    for row in range(rows):
        split(transform.many_bins[row], path.responses[row // 2, first + row % 2 * later])


@kernel
def learn_path(path: Path, transform: Transform, lead: int) -> None:
    """It leaves `errors` multiplied by their `weights` and the step."""
    for m in range(path.microphones):
        error, weights = path.errors[m], path.weights[m]
        for k in range(LINES):
            error[0, k] *= _STEP * weights[k]
            error[1, k] *= _STEP * weights[k]
    _copy_spectrum(path.responses[lead, 0], path.first_step[:])
    for p in range(path.partitions):
        for m in range(path.microphones):
            _correct(
                path.played[slot_of(path, p)],
                path.errors[m],
                path.variances[p],
                path.responses[m, p],
            )
        _update_variances(path, p, lead)
    path.blocks += 1
    for first in range(0, path.partitions, PARTITIONS):
        _constrain(path, transform, first)
    step, response, played = path.first_step, path.responses[lead, 0], path.played[path.newest]
    for k in range(LINES):
        step[0, k], step[1, k] = response[0, k] - step[0, k], response[1, k] - step[1, k]
        level = played[0, k] * played[0, k] + played[1, k] * played[1, k]
        path.first_weights[k] = level * path.weights[lead, k]


@kernel
def unsettle(path: Path, lead: int, unknown: float, changed: float) -> None:
    """Raise the variances, for an `unknown` path's power, and a share of the known one's."""
    for p in range(2 * PARTITIONS):
        response, known, age = path.responses[lead, p], 0.0, p % PARTITIONS
        for k in range(_HEARD_BINS[0], _HEARD_BINS[1]):
            known += response[0, k] * response[0, k] + response[1, k] * response[1, k]
        expected = unknown * (_FIRST_DECAY * _DECAY ** single(age - 1) if age else 1.0)
        least = expected + changed * known / single(_HEARD_BINS[1] - _HEARD_BINS[0])
        for k in range(LINES):
            path.variances[p, k] = path.variances[p, k] if path.variances[p, k] > least else least


@kernel
def save_partition(path: Path, p: int) -> None:
    for m in range(path.microphones):
        _copy_spectrum(path.responses[m, p], path.trusted[m, p])


@kernel
def restore(path: Path) -> None:
    """Go back to the path that last worked."""
    for p in range(2 * PARTITIONS):
        clear(path.variances[p])
        clear(path.trends[p, 0])
        clear(path.trends[p, 1])
        for m in range(path.microphones):
            _copy_spectrum(path.trusted[m, p], path.responses[m, p])


@kernel
def forget(path: Path) -> None:
    for p in range(2 * PARTITIONS):
        for m in range(path.microphones):
            clear(path.trusted[m, p, 0])
            clear(path.trusted[m, p, 1])
    restore(path)
