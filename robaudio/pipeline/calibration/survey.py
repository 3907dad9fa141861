"""Measuring, as the chain runs, how far each microphone is from the first, and its skew.

The hop loop calls `survey_frame`; any thread may call `adapt_survey`.
"""

import math

from robaudio.compiled.arithmetic import clip, single
from robaudio.compiled.jit import kernel, large_kernel
from robaudio.compiled.memory import copy_struct, zero
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.dsp.acoustics import SOUND_SPEED
from robaudio.pipeline.calibration.coherence import ONSET, Coherence, add_frame, clear_sums
from robaudio.pipeline.calibration.spacing import CANDIDATES, DELAY_STEP, Fit, Misfits, fit_pair
from robaudio.pipeline.handover import IDLE, POSTED, SOLVED, Handover, hand_over, state_of

_FIRST_DUE = 40.0  # heard; fits are frequent while little has been, and then rare
_EARLY = 250.0
_EPOCH = 1200.0  # about 8 s of speech; the sums then start again, as people move
_CLEAR = 0.65  # directness
_KEPT = 0.75  # of earlier epochs, at the end of each


class Baseline(Struct):
    """From the first microphone to one other."""

    coherence: Coherence
    earlier: Misfits  # of the epochs that are over
    misfits: Misfits  # with this one's
    lead: float  # m by which the main talker is nearer to the other microphone
    directness: float  # of that talker's onsets
    # For whoever acts on the fits.
    suspected_skew: int
    suspected_spacing: float


class Survey(Struct):
    """A round fits every baseline in turn."""

    baselines: list[Baseline] = array(MOST_MICROPHONES)  # by row; the first is not used
    heard: float  # in this epoch, when the last round began
    known: float  # the same for earlier epochs, if they told anything
    next_row: int  # 0 between rounds
    suspected_places: int  # rounds in a row, for whoever acts on the fits
    handover: Handover
    row: int  # of the job; 0 if it is void
    coherence: Coherence
    fit: Fit


@kernel
def restart_survey(survey: Survey) -> None:
    for row in range(MOST_MICROPHONES):
        zero(survey.baselines[row])
    survey.heard = survey.known = 0.0
    survey.row = survey.next_row = survey.suspected_places = 0


@kernel
def is_early(survey: Survey) -> bool:
    """Whether so little was heard that it may all have been one sound."""
    return survey.heard + survey.known < _EARLY


@kernel
def _add(total: Misfits, part: Misfits, kept: float) -> None:
    total.weight = kept * (total.weight + part.weight)
    total.unit = kept * (total.unit + part.unit)
    for d in range(CANDIDATES):
        total.by_spacing[d] = kept * (total.by_spacing[d] + part.by_spacing[d]) + 1e-9


@kernel
def _take_up(survey: Survey, rows: int) -> None:
    baseline, fit = survey.baselines[survey.row], survey.fit
    copy_struct(baseline.earlier, baseline.misfits)
    _add(baseline.misfits, fit.misfits, 1.0)
    baseline.lead = single(fit.delays[ONSET]) * DELAY_STEP * SOUND_SPEED
    baseline.directness = fit.directness[ONSET]
    survey.next_row = (survey.row + 1) % rows
    if survey.heard >= _EPOCH:
        if fit.misfits.weight > 0:
            _add(baseline.earlier, fit.misfits, _KEPT)
            survey.known = 2.0 * _EPOCH
        clear_sums(baseline.coherence)
        survey.heard = survey.heard if survey.next_row else 0.0


@kernel
def survey_frame(survey: Survey, spectra: Complexes, rows: int) -> int:
    """Take in a frame, every 16 ms. Returns the row for which `survey.fit` is new, or 0."""
    for row in range(1, rows):
        add_frame(survey.baselines[row].coherence, spectra[0], spectra[row])
    state = state_of(survey.handover)
    if state == SOLVED:
        hand_over(survey.handover, IDLE)
        if survey.row:
            _take_up(survey, rows)
        return survey.row if survey.fit.misfits.weight > 0 else 0
    growth = 0.5 if rows == 2 else 1.2  # an array's places are given, and only checked
    heard = survey.baselines[1].coherence.heard
    wait = clip(growth * (survey.heard + survey.known), _FIRST_DUE * single(rows - 1), _EPOCH)
    if state == IDLE and not survey.next_row and rows > 1 and heard >= survey.heard + wait:
        survey.next_row, survey.heard = 1, heard
    if state == IDLE and survey.next_row:
        survey.row = survey.next_row
        copy_struct(survey.baselines[survey.row].coherence, survey.coherence)
        hand_over(survey.handover, POSTED)
    return 0


@kernel
def contradicts_places(survey: Survey, places: Floats) -> bool:
    """Whether one clear talker's delays fit no plane wave at `places`, (rows, 2) from the first."""
    xx, xy, yy, along_x, along_y, span = 1e-7, 0.0, 1e-7, 0.0, 0.0, 0.0
    for row in range(1, len(places)):
        x, y, lead = places[row, 0], places[row, 1], survey.baselines[row].lead
        if survey.baselines[row].directness < _CLEAR:
            return False
        xx, xy, yy, span = xx + x * x, xy + x * y, yy + y * y, max(span, math.hypot(x, y))
        along_x, along_y = along_x + x * lead, along_y + y * lead
    determinant = xx * yy - xy * xy
    x, y = (yy * along_x - xy * along_y) / determinant, (xx * along_y - xy * along_x) / determinant
    unexplained = 0.0
    for row in range(1, len(places)):
        error = survey.baselines[row].lead - x * places[row, 0] - y * places[row, 1]
        unexplained = max(unexplained, abs(error))
    return unexplained > 0.007 + 0.15 * span


@large_kernel
def adapt_survey(survey: Survey) -> bool:
    """Run the fit that is posted; False if none is."""
    if state_of(survey.handover) != POSTED:
        return False
    fit_pair(survey.fit, survey.coherence)
    hand_over(survey.handover, SOLVED)
    return True
