"""Sets the canceller's delay, notices when its path is wrong, and says why there is none."""

import numpy as np

from robaudio.compiled.arithmetic import single
from robaudio.compiled.jit import kernel
from robaudio.compiled.memory import zero
from robaudio.compiled.structs import Struct
from robaudio.core.echo_report import CANCELLING, CROSSTALK, EARLY, IDLE, LATE, SEARCHING, UNHEARD
from robaudio.pipeline.echo.blocks import BLOCK, Transform
from robaudio.pipeline.echo.clock import REACH, Clock, set_delay
from robaudio.pipeline.echo.path import Path, forget, restore, save_partition, unsettle
from robaudio.pipeline.echo.search import (
    ERROR,
    LAGS,
    MICROPHONE,
    REFERENCE,
    Search,
    find_peak,
    path_power,
    scan,
)
from robaudio.pipeline.echo.survey import Survey, look_further

AUDIBLE = 4e-6  # mean square of a reference that counts as playing: −54 dBFS
_CLEAR_PEAK = 0.15  # chance reaches about half of it
_LEAD = 64.0  # taps kept ahead of the strongest arrival
_VOTES = 3  # blocks in a row that must agree on a new delay
_STALE = 0.22  # disagreement at which the path has changed
_SLOWLY_STALE = 0.08  # the same, if it lasts: the reflections have changed but not the direct sound
_WELL_CANCELLED = 0.1  # of the microphone's power is left
_SAME_MOMENT, _FAINT = 6.0, 16.0  # samples, and power: no loudspeaker is so near and so loud
# Counts of blocks:
_PATIENCE = 60  # that a changed path is given, before it can be unsettled again
_BLIND = 20  # of those, in which its doubt is no guide to its error
_TRIAL = 16  # loud ones, within which an audible echo is found
_LONG_TRIAL = 200  # loud ones, after which it is said that there is none


class Supervisor(Struct):
    state: int  # as in the report
    found: bool
    picks_up: bool  # the correlation holds a peak of crosstalk
    lag: float  # samples from the reference to the strongest echo, when last measured
    tap: float  # that, less the clock's delay
    trusted_tap: float  # the same, in the path that last worked
    loudest: float  # energy of a block of the reference
    tried: float  # the same, when the last trial began
    candidate: float  # a new lag
    # Counts of blocks:
    worked: int  # well cancelled, with this path
    votes: int
    patience: int
    blind: int
    untried: int  # loud ones, until an echo would have been found
    unexplained: int  # for which an echo may come that has not been found
    unheard: int  # loud ones since the echo was last evident
    survey: Survey


@kernel
def start_over(supervisor: Supervisor, search: Search) -> None:
    """For another reference."""
    zero(supervisor)
    zero(search.crossed)
    zero(search.chances)
    search.powers[REFERENCE] = 0.0


@kernel
def follow_reference(supervisor: Supervisor, energy: float) -> None:
    """Take in the energy of a block."""
    supervisor.unexplained = max(supervisor.unexplained - 1, 0)
    supervisor.loudest = max(0.9995 * supervisor.loudest, energy, 1e-12)
    if energy < max(AUDIBLE * single(BLOCK), 0.003 * supervisor.loudest):
        return
    if supervisor.state == IDLE:
        supervisor.state = SEARCHING
    if energy > 30.0 * supervisor.tried:
        supervisor.tried, supervisor.untried, supervisor.unheard = energy, _TRIAL, 0
    supervisor.unheard += 1
    if supervisor.untried > 0:
        supervisor.untried, supervisor.unexplained = supervisor.untried - 1, LAGS


@kernel
def _is_stale(search: Search) -> bool:
    return abs(search.disagreement) > _STALE or search.lasting_disagreement > _SLOWLY_STALE


@kernel
def is_lost(supervisor: Supervisor, search: Search) -> bool:
    """Whether there may be an echo of which the filter knows nothing yet."""
    if not supervisor.found:
        return supervisor.unexplained > 0
    return _is_stale(search) or supervisor.blind > 0 or supervisor.votes > 0


@kernel
def _lock(supervisor: Supervisor, path: Path, clock: Clock, power: float, lead: int) -> None:
    """Move the delay to the `candidate`, with the path that last worked if there is one."""
    lag, tap = supervisor.candidate, supervisor.trusted_tap
    remembered = supervisor.worked >= path.partitions > 0 and lag >= tap
    if remembered:
        restore(path)
        unsettle(path, lead, 0.0, 0.04)
        supervisor.blind, supervisor.patience = 4, 4
    else:
        forget(path)
        supervisor.worked = 0
        unsettle(path, lead, 0.4 * power, 0.0)
        supervisor.blind, supervisor.patience = _BLIND, _PATIENCE
        # A short delay is shared between the lead and the fractional delay's look-ahead.
        tap = lag - np.floor(max(lag - _LEAD, min(lag - 2.0 * REACH, 2.0 * REACH), 0.0))
    set_delay(clock, np.float64(lag - tap))
    supervisor.found, supervisor.state, supervisor.lag, supervisor.tap = True, CANCELLING, lag, tap
    supervisor.votes = supervisor.unheard = supervisor.untried = supervisor.unexplained = 0
    zero(supervisor.survey)


@kernel
def _is_crosstalk(supervisor: Supervisor, search: Search) -> bool:
    """Of a peak at no delay: whether the reference picks up the microphone, or just did."""
    if path_power(search, search.strongest) > _FAINT:
        supervisor.picks_up = True
        if not supervisor.found or supervisor.lag < _SAME_MOMENT:
            supervisor.state, supervisor.found = CROSSTALK, False
            supervisor.untried = supervisor.unexplained = supervisor.unheard = 0
        return True
    if not supervisor.picks_up:
        return False
    zero(search.crossed[:2])  # something plays now
    supervisor.picks_up, supervisor.untried, supervisor.unexplained = False, _TRIAL, LAGS
    return True


@kernel
def _judge_peak(supervisor: Supervisor, search: Search, transform: Transform, clock: Clock) -> bool:
    """Whether the correlation has a peak that the filter should move to."""
    height, lag = find_peak(search, transform, search.strongest * BLOCK, BLOCK)
    if height < _CLEAR_PEAK or (abs(lag) < _SAME_MOMENT and _is_crosstalk(supervisor, search)):
        return False
    if supervisor.found:
        expected = single(clock.delay) + supervisor.tap
        if abs(lag - expected) < 3.0:
            supervisor.tap += 0.1 * (lag - expected)
            supervisor.unheard, supervisor.state = 0, CANCELLING if lag > -0.5 else EARLY
            return False
        still, _ = find_peak(search, transform, int(expected), 4)
        if still > 0.5 * height and expected < single(LAGS * BLOCK):
            return False
    if abs(lag - supervisor.candidate) > 3.0:
        supervisor.votes = 0
    supervisor.candidate = lag
    return True


@kernel
def _explain(supervisor: Supervisor, search: Search) -> None:
    """Say why no echo has been evident for some time."""
    survey = supervisor.survey
    look_further(survey, search)
    followed = supervisor.found and abs(single(survey.lag * BLOCK) - supervisor.lag) < 2.0 * BLOCK
    if survey.clear and not followed and not 0 <= survey.lag < LAGS:
        supervisor.state, supervisor.found = EARLY if survey.lag < 0 else LATE, False
        supervisor.lag, supervisor.unheard = single(survey.lag * BLOCK), _TRIAL + 1
    elif (
        supervisor.unheard > _LONG_TRIAL * (1 + 3 * supervisor.found)
        and supervisor.state <= CANCELLING
    ):
        supervisor.state = UNHEARD


@kernel
def supervise(
    supervisor: Supervisor,
    search: Search,
    transform: Transform,
    path: Path,
    clock: Clock,
    lead: int,
) -> bool:
    """Once a block. True if the delay has jumped."""
    works = supervisor.found and search.powers[ERROR] < _WELL_CANCELLED * search.powers[MICROPHONE]
    block = int(clock.delay + supervisor.tap) // BLOCK
    scan(search, block if works else 0, block + 1 if works else LAGS)
    if works:
        supervisor.state, supervisor.unheard, supervisor.trusted_tap = CANCELLING, 0, supervisor.tap
        save_partition(path, supervisor.worked % path.partitions)
        supervisor.worked += 1
    moved = (not works or block < LAGS - 1) and _judge_peak(supervisor, search, transform, clock)
    supervisor.votes = supervisor.votes + 1 if moved and not works else 0
    supervisor.blind = max(supervisor.blind - 1, 0)
    if supervisor.votes >= _VOTES and supervisor.candidate < -0.5:
        supervisor.state, supervisor.lag = EARLY, supervisor.candidate
        supervisor.found, supervisor.unheard = False, 0
    elif supervisor.votes >= _VOTES:
        _lock(supervisor, path, clock, path_power(search, search.strongest), lead)
        search.disagreement = search.lasting_disagreement = 0.0
        return True
    if supervisor.unheard > _TRIAL:
        _explain(supervisor, search)
    if supervisor.found:
        supervisor.lag = single(clock.delay) + supervisor.tap
        supervisor.patience = max(supervisor.patience - 1, 0)
        if _is_stale(search) and supervisor.patience == 0:
            supervisor.blind, supervisor.patience = _BLIND, _PATIENCE
            unsettle(path, lead, 0.0, 3.0)
    return False
