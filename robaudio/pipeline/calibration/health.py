"""Which microphones work.

Each is judged against a witness: the one that most sounds like a room. It is given up when it does
not hear what the witness does and has another level, and taken back when it hears the same again.
Where nothing is heard, every verdict stands.
"""

from robaudio.compiled.arithmetic import follow, settling_rate, single
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats, Integers, Struct, array
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.core.microphone_report import COPY, DEAD, PROCESSED, WORKING
from robaudio.pipeline.calibration.comparison import (
    BANDS,
    DB,
    TOP,
    Comparison,
    is_silent,
    mean_level,
)
from robaudio.pipeline.calibration.matching import Matching, knows_gain

_UNSURE = -1
_FIRST_VERDICT = 8  # frames; before that, any two signals seem alike
# Frames that a new verdict must last, so that it cannot flicker.
_TO_CONDEMN, _TO_EXCLUDE, _TO_TAKE_BACK, _MOST_RELAPSES = 8.0, 24.0, 10.0, 6
_FORGIVEN = 4000  # frames in use, after which a relapse is forgotten


class Health(Struct):
    sifts: bool  # not every lane need be a microphone
    used: int  # a bit for each lane that is WORKING
    states: Integers = array(MOST_MICROPHONES)
    dissent: Floats = array(MOST_MICROPHONES)  # frames whose diagnosis was another state
    relapses: Integers = array(MOST_MICROPHONES)  # each doubles the wait: a loose wire stays out
    changed_at: Integers = array(MOST_MICROPHONES)
    company: Integers = array(MOST_MICROPHONES)  # bits of the other lanes that hear the same
    levels: Floats = array(MOST_MICROPHONES)
    offsets: Floats = array(MOST_MICROPHONES)  # of those, from the median lane's
    unsteadiness: Floats = array(MOST_MICROPHONES)  # of that offset: processing moves it


@inline
def count_of(bits: int) -> int:
    count = 0
    for m in range(MOST_MICROPHONES):
        count += bits >> m & 1
    return count


@kernel
def _flaw(health: Health, comparison: Comparison, m: int) -> int:
    """What a lane is that may well be coherent: a copy, or crosstalk on a dead channel."""
    if is_silent(comparison, m):
        return DEAD
    is_out, flaw = health.states[m] != WORKING, WORKING
    least_likeness = 0.3 if comparison.frames > _FIRST_VERDICT else 0.95
    for other in range(comparison.lanes if comparison.frames > 2 else 0):
        if other == m or comparison.likeness[m, other] < least_likeness:
            continue
        weaker = mean_level(comparison.smoothed[other]) - mean_level(comparison.smoothed[m])
        if weaker > (20.0 if is_out else 24.0) * DB and comparison.likeness[m, other] > 0.5:
            return DEAD
        # Devices put their own mix of the microphones first.
        yields = (m == 0 or 0 < other < m) if health.sifts else other < m
        copied = comparison.difference[m, other] < (-42.0 if is_out else -52.0) * DB
        flaw = COPY if yields and copied and weaker > -20.0 * DB else flaw
    return flaw


@kernel
def _imbalance(comparison: Comparison, matching: Matching, m: int, other: int) -> float:
    """Mean difference in level, over what two working microphones may have."""
    gains, mean = matching.log_gains[m] - matching.log_gains[other], 0.0
    for band in range(BANDS):
        excess = comparison.smoothed[m, band] - comparison.smoothed[other, band] + gains
        mean += min(abs(excess), 20.0 * DB) / single(BANDS)
    known = knows_gain(matching, m) and knows_gain(matching, other)
    return mean / ((4.5 if known else 8.0) * DB)


@inline
def _liveliness(comparison: Comparison, m: int) -> float:
    return comparison.change[m] + 0.05 * comparison.tilt[m]


@kernel
def _choose_witness(health: Health, comparison: Comparison, matching: Matching, sound: int) -> int:
    """Among the lanes with a bit in `sound`."""
    witness, highest = 0, -1.0
    for m in range(comparison.lanes):
        if sound >> m & 1:
            score = _liveliness(comparison, m) + 0.1 * single(health.states[m] == WORKING)
            score += 0.3 * single(min(count_of(health.company[m]), 2))
            for other in range(0 if health.company[m] else comparison.lanes):
                if sound >> other & 1 and other != m:
                    score += 0.05 * single(_imbalance(comparison, matching, m, other) < 1)
            score -= single(health.states[m] == PROCESSED)
            if score > highest:
                witness, highest = m, score
    return witness


@kernel
def _is_wind(comparison: Comparison, windy: int, calm: int) -> bool:
    """Wind only adds, and it adds far more in the bass than at the top."""
    for band in range(BANDS + 1):
        if comparison.smoothed[windy, band] < comparison.smoothed[calm, band] - 6.0 * DB:
            return False
    bass = comparison.smoothed[windy, 0] - comparison.smoothed[calm, 0]
    top = comparison.smoothed[windy, TOP] - comparison.smoothed[calm, TOP]
    return bass - top > 8.0 * DB and top < 20.0 * DB


@kernel
def _judge_stranger(
    health: Health, comparison: Comparison, matching: Matching, m: int, witness: int
) -> int:
    """For a lane in use that does not hear what the witness does."""
    top = comparison.smoothed[m, TOP] - comparison.smoothed[witness, TOP]
    is_muffled = comparison.levels[m, 1] > comparison.levels[m, BANDS - 1] + 16.0 * DB
    if _is_wind(comparison, m, witness) or (is_muffled and abs(top) < 8.0 * DB):  # wind on both
        return _UNSURE
    outvoted = health.company[witness] != 0
    hears_speech = comparison.change[witness] > comparison.change[m] + 0.15
    if _imbalance(comparison, matching, m, witness) > 1:
        if outvoted or hears_speech:
            return DEAD
        livelier = _liveliness(comparison, witness) > _liveliness(comparison, m) + 0.05
        return DEAD if livelier and not _is_wind(comparison, witness, m) else _UNSURE
    clearest = 0.0
    for other in range(comparison.lanes):
        clearest = max(
            clearest,
            comparison.likeness[witness, other] * single(health.company[witness] >> other & 1),
        )
    is_apart = clearest > 0.6 and comparison.likeness[witness, m] < 0.2
    return PROCESSED if health.sifts and is_apart else _UNSURE


@kernel
def _follow_offsets(health: Health, comparison: Comparison) -> None:
    levels, median = health.levels, 0.0
    rate = settling_rate(0.02, max(comparison.frames // 2 - 2, 0))  # the first frames fade sooner
    for m in range(comparison.lanes):
        levels[m] = mean_level(comparison.smoothed[m])
    for m in range(comparison.lanes):
        below = 0
        for other in range(comparison.lanes):
            below += health.used >> other & (
                levels[other] < levels[m] or (levels[other] == levels[m] and other < m)
            )
        if health.used >> m & 1 and below == count_of(health.used) // 2:
            median = levels[m]
    for m in range(comparison.lanes):
        health.offsets[m] = follow(health.offsets[m], levels[m] - median, rate)
        moved = abs(levels[m] - median - health.offsets[m])
        health.unsteadiness[m] = follow(health.unsteadiness[m], moved, rate)


@kernel
def _is_processed(health: Health, m: int) -> bool:
    is_out = health.states[m] != WORKING
    if not health.sifts or count_of(health.used & ~(1 << m)) < 2:
        return False
    return health.unsteadiness[m] > (1.3 if is_out else 2.3) * DB


@kernel
def _conclude(health: Health, comparison: Comparison, m: int, diagnosis: int) -> None:
    state = health.states[m]
    if diagnosis == _UNSURE or (diagnosis == WORKING) == (state == WORKING):
        health.dissent[m] = max(health.dissent[m] - 0.25, 0.0) if diagnosis == _UNSURE else 0.0
        return
    is_plain = is_silent(comparison, m) or diagnosis == COPY or comparison.frames <= _FIRST_VERDICT
    health.dissent[m] += 4.0 if is_plain else 1.0
    needed = _TO_EXCLUDE if diagnosis == PROCESSED else _TO_CONDEMN
    if diagnosis == WORKING:
        needed = _TO_TAKE_BACK * single(1 << (health.relapses[m] - 1 + 2 * health.sifts))
    if health.dissent[m] < needed or health.used == 1 << m:
        return
    if diagnosis != WORKING:
        forgiven = comparison.frames - health.changed_at[m] > _FORGIVEN
        health.relapses[m] = 1 if forgiven else min(health.relapses[m] + 1, _MOST_RELAPSES)
    health.states[m], health.dissent[m], health.changed_at[m] = diagnosis, 0.0, comparison.frames
    health.used ^= 1 << m


@kernel
def _find_company(health: Health, comparison: Comparison, sound: int) -> None:
    """Through neighbours too, as the ends of a wide array may have little in common."""
    for m in range(comparison.lanes):
        health.company[m] = 0
        for other in range(comparison.lanes if sound >> m & 1 else 0):
            both_used = health.used >> m & health.used >> other & 1
            alike = comparison.likeness[m, other] > (0.3 if both_used else 0.42)
            health.company[m] |= (sound >> other & alike) << other
    for between in range(comparison.lanes):
        for m in range(comparison.lanes):
            if health.company[m] >> between & 1:
                health.company[m] |= health.company[between] & ~(1 << m)


@kernel
def examine(health: Health, comparison: Comparison, matching: Matching) -> None:
    """Update `states` and `used` after each `compare`. One lane always stays in use."""
    sound = 0
    for m in range(comparison.lanes):
        flaw = _flaw(health, comparison, m)
        if flaw == WORKING:
            sound |= 1 << m
        else:
            _conclude(health, comparison, m, flaw)
    if health.sifts:
        _follow_offsets(health, comparison)
    if comparison.frames <= _FIRST_VERDICT:
        return
    _find_company(health, comparison, sound)
    witness = _choose_witness(health, comparison, matching, sound)
    for m in range(comparison.lanes):
        if not sound >> m & 1:
            continue
        if m == witness or health.company[witness] >> m & 1:
            diagnosis = PROCESSED if _is_processed(health, m) else WORKING
        elif health.states[m] == WORKING:
            diagnosis = _judge_stranger(health, comparison, matching, m, witness)
        else:
            diagnosis = _UNSURE
        _conclude(health, comparison, m, diagnosis)
