"""All that the chain asks of calibration."""

import math

import numpy as np

from robaudio.compiled.arithmetic import clip, follow, log, single
from robaudio.compiled.complex_vectors import get_group, put_group, squared
from robaudio.compiled.jit import kernel, large_kernel
from robaudio.compiled.memory import copy_struct
from robaudio.compiled.structs import Complexes, Floats, Integers, Struct, array
from robaudio.compiled.vectors import spread, total
from robaudio.core.constants import BINS, FRAME, RATE
from robaudio.core.geometry import MOST_MICROPHONES, Microphones
from robaudio.core.microphone_report import (
    ASSUMED,
    GIVEN,
    INVERTED,
    MEASURED,
    NEW_HEALTH,
    NEW_POLARITY,
    NEW_SKEW,
    NEW_SPACING,
    WORKING,
    WRONG_PLACES,
    WRONG_SPACING,
    MicrophoneReport,
)
from robaudio.core.settings import DEFAULT_SPACING, Settings
from robaudio.dsp.acoustics import SOUND_SPEED
from robaudio.dsp.hermitian import GROUPS
from robaudio.pipeline.calibration.comparison import DB, Comparison, compare
from robaudio.pipeline.calibration.health import Health, count_of, examine
from robaudio.pipeline.calibration.layout import Layout, revise
from robaudio.pipeline.calibration.matching import (
    GUESSING_FRAMES,
    WIDEST_FOR_POLARITY,
    Matching,
    match,
)
from robaudio.pipeline.calibration.spacing import (
    DELAY_STEP,
    best_spacing,
    contradicts,
    hints_at_skew,
    lacks_tails,
    objection,
    shows_skew,
)
from robaudio.pipeline.calibration.subsets import Subsets, configure_subsets
from robaudio.pipeline.calibration.survey import (
    Survey,
    contradicts_places,
    is_early,
    restart_survey,
    survey_frame,
)

_SIFTING_FRAMES = 48  # before users are told which channels of an unknown array are used
_FULL_SCALE = (FRAME / 2) ** 2  # a frame's summed power, for samples with a mean square of one
_TURN = 2 * math.pi * RATE / FRAME * DELAY_STEP  # radians for a bin and a step of skew
# Objections to the spacing in force (see `spacing.objection`) that replace it.
_TO_REPLACE, _TO_NARROW, _TO_REFINE, _TO_UNDO, _BEYOND_DOUBT = 0.3, 0.4, 0.3, 0.2, 2.0
_NARROWEST = 0.0085  # m; what seems narrower is one near source


class Calibration(Struct):
    lanes: int  # microphones that come in, working or not
    lead: int  # the lane of one that works
    used: int  # a bit for each lane in the layout
    told: int  # the same, as users last heard of it
    inverted: int
    placed: bool
    doubted: bool  # users have heard that the sound contradicts what they gave
    level_rate: float
    powers: Floats = array(MOST_MICROPHONES)
    places: Floats = array(MOST_MICROPHONES, 2)  # by lane
    skews: Integers = array(MOST_MICROPHONES)  # steps by which each lane is early
    report: MicrophoneReport  # the latest
    subsets: Subsets
    comparison: Comparison
    matching: Matching
    health: Health
    survey: Survey
    delays: Complexes = array(MOST_MICROPHONES, BINS)  # that undo the skews
    corrected: Complexes = array(MOST_MICROPHONES, BINS)


def configure_calibration(
    calibration: Calibration, layout: Layout, microphones: Microphones, settings: Settings
) -> None:
    report, lanes = calibration.report, len(microphones.channels)
    calibration.lanes = calibration.comparison.lanes = report.count = lanes
    calibration.placed, calibration.health.sifts = microphones.placed, not microphones.placed
    calibration.health.used = (1 << lanes) - 1
    calibration.told = calibration.health.used if microphones.placed and lanes > 1 else 0
    calibration.level_rate = 0.04 if settings.low_latency else 0.15
    calibration.places[: len(microphones.positions)] = microphones.positions
    report.channels[:lanes], report.pair[:] = microphones.channels, microphones.channels[:2]
    report.input_channels, report.spacing = microphones.candidates, microphones.spacing
    report.spacing_source = ASSUMED if microphones.is_assumed else GIVEN
    gaps = np.linalg.norm(calibration.places[:, None] - calibration.places, axis=2)
    calibration.matching.near[:], calibration.matching.gains[:] = gaps <= WIDEST_FOR_POLARITY, 1
    configure_subsets(calibration.subsets, microphones)
    layout.places[:], layout.in_a_line = calibration.places, microphones.in_a_line


@kernel
def _follow_levels(calibration: Calibration, spectra: Complexes) -> None:
    for m in range(calibration.lanes):
        powers = spread(1e-12)
        for group in range(GROUPS):
            powers += squared(get_group(spectra[m], group))
        mean_square = total(powers) / _FULL_SCALE
        calibration.powers[m] = follow(calibration.powers[m], mean_square, calibration.level_rate)
        calibration.report.levels[m] = log(calibration.powers[m]) / DB


@kernel
def _arrange(calibration: Calibration, layout: Layout) -> None:
    """Lay out the lanes that work."""
    report, used = calibration.report, calibration.health.used
    order, places = calibration.subsets.order[used], calibration.places
    calibration.used, calibration.inverted = used, calibration.matching.inverted
    calibration.lead, layout.count = order[0], count_of(used)
    layout.placed = layout.count if calibration.placed else min(layout.count, 2)
    layout.oriented = calibration.placed and layout.count > 1
    if layout.count > 1:
        first, second = report.channels[order[0]], report.channels[order[1]]
        if calibration.placed:
            for row in range(layout.count):
                for axis in range(2):
                    layout.places[row, axis] = places[order[row], axis] - places[order[0], axis]
        elif first != report.pair[0] or second != report.pair[1]:
            layout.places[1, 0], report.spacing_source = DEFAULT_SPACING, ASSUMED
        layout.in_a_line = calibration.subsets.in_a_line[used] != 0
        report.pair[0], report.pair[1], report.heard_spacing = first, second, 0.0
    revise(layout, True)
    report.spacing = layout.spacing
    restart_survey(calibration.survey)


@kernel
def _tell_of_health(calibration: Calibration) -> None:
    report = calibration.report
    inverted = calibration.inverted * (calibration.comparison.frames > GUESSING_FRAMES)
    for m in range(calibration.lanes):
        state, before = calibration.health.states[m], report.health[m]
        report.health[m] = INVERTED if state == WORKING and inverted >> m & 1 else state
        is_new = report.health[m] == INVERTED and before != INVERTED
        report.news |= NEW_POLARITY * (
            is_new or (report.health[m] == WORKING and before == INVERTED)
        )
    is_settled = calibration.placed or calibration.comparison.frames >= _SIFTING_FRAMES
    if calibration.told != calibration.used and is_settled:
        calibration.told, report.news = calibration.used, report.news | NEW_HEALTH


@kernel
def _correct(calibration: Calibration, spectra: Complexes) -> None:
    """Match the lanes that work, and move them to their rows."""
    order, count = calibration.subsets.order[calibration.used], count_of(calibration.used)
    for row in range(count):
        m, target = order[row], calibration.corrected[row]
        gain, is_skewed = calibration.matching.gains[m], calibration.skews[m] != 0
        for group in range(GROUPS):
            value = get_group(spectra[m], group) * gain
            if is_skewed:
                value *= get_group(calibration.delays[m], group)
            put_group(target, group, value)
    for row in range(max(count, 2)):
        source = calibration.corrected[min(row, count - 1)]
        for group in range(GROUPS):
            put_group(spectra[row], group, get_group(source, group))


@kernel
def _name_baseline(calibration: Calibration, row: int, news: int) -> None:
    report, order = calibration.report, calibration.subsets.order[calibration.used]
    report.survey.channels[0] = report.channels[order[0]]
    report.survey.channels[1] = report.channels[order[row]]
    report.news |= news


@kernel
def _point_out_talker(calibration: Calibration, layout: Layout, false_lead: float) -> None:
    """Or whoever is talking would seem to be a newcomer, now that a pair's bearings have moved."""
    baseline = calibration.survey.baselines[1]
    if layout.placed == 2 and baseline.directness > 0.3:
        sine = clip((baseline.lead - false_lead) / layout.spacing, -1.0, 1.0)
        layout.talker = layout.broadside + math.degrees(math.asin(sine))


@kernel
def _correct_skew(calibration: Calibration, layout: Layout, row: int, steps: int) -> None:
    m = calibration.subsets.order[calibration.used, row]
    calibration.skews[m] += steps
    for k in range(BINS):
        phase = -_TURN * single(k * calibration.skews[m])
        calibration.delays[m, k] = complex(math.cos(phase), math.sin(phase))
    skew = calibration.skews[m] - calibration.skews[calibration.lead]
    calibration.report.survey.skew = DELAY_STEP * single(skew)
    _name_baseline(calibration, row, NEW_SKEW)
    revise(layout, True)
    _point_out_talker(calibration, layout, DELAY_STEP * SOUND_SPEED * single(steps))
    restart_survey(calibration.survey)


@kernel
def _weigh_spacing(calibration: Calibration, layout: Layout, row: int) -> None:
    report, baseline = calibration.report, calibration.survey.baselines[row]
    heard, is_clear = best_spacing(baseline.misfits)
    spacing = math.hypot(layout.places[row, 0], layout.places[row, 1])
    if row == 1 and is_clear:
        report.heard_spacing = heard
    misfits, early = baseline.misfits, is_early(calibration.survey)
    if report.spacing_source == GIVEN:
        is_wrong = not calibration.doubted and not early and contradicts(misfits, spacing)
        is_wrong &= heard > 2.0 * _NARROWEST or not lacks_tails(calibration.survey.fit)
    elif heard < min(spacing, DEFAULT_SPACING) and (early or heard < _NARROWEST):
        is_wrong = False  # one plane wave would pass for a narrow pair's diffuse noise
    elif report.spacing_source == MEASURED:
        needed = _TO_REFINE if is_clear else _TO_NARROW
        is_wrong = objection(misfits, spacing, spacing) > needed
    else:
        is_wrong = objection(misfits, spacing / 1.25, spacing * 1.25) > _TO_REPLACE
        is_wrong |= objection(misfits, spacing, spacing) > _BEYOND_DOUBT
    # Two fits in a row must agree.
    is_confirmed = is_wrong and 0.7 * heard < baseline.suspected_spacing < 1.4 * heard
    baseline.suspected_spacing = heard if is_wrong else 0.0
    if not is_confirmed:
        return
    report.survey.spacing, report.survey.heard_spacing = spacing, heard
    if report.spacing_source == GIVEN:
        calibration.doubted = True
        _name_baseline(calibration, row, WRONG_SPACING)
    elif abs(heard - spacing) > 0.06 * spacing:
        layout.places[1, 0] = calibration.places[1, 0] = heard
        report.spacing, report.heard_spacing, report.spacing_source = heard, heard, MEASURED
        _name_baseline(calibration, row, NEW_SPACING)
        revise(layout, False)
        _point_out_talker(calibration, layout, 0.0)


@kernel
def _act_on_fit(calibration: Calibration, layout: Layout, row: int) -> None:
    """A skew looks like a wider spacing, so it is settled first."""
    fit, baseline = calibration.survey.fit, calibration.survey.baselines[row]
    expected = math.hypot(layout.places[row, 0], layout.places[row, 1])
    is_skewed = shows_skew(fit, expected)
    is_skewed |= calibration.report.spacing_source == MEASURED and shows_skew(fit, DEFAULT_SPACING)
    skew = calibration.skews[calibration.subsets.order[calibration.used, row]]
    is_skewed |= fit.skew == -skew and fit.likely_gain > _TO_UNDO
    earlier = baseline.suspected_skew
    baseline.suspected_skew = fit.skew * is_skewed
    if is_skewed and earlier != 0 and abs(fit.skew - earlier) <= 2:
        _correct_skew(calibration, layout, row, fit.skew)
    elif not is_skewed and not (is_early(calibration.survey) and hints_at_skew(fit, expected)):
        _weigh_spacing(calibration, layout, row)
        if row == layout.placed - 1 and row > 1 and not calibration.doubted:
            survey = calibration.survey
            is_wrong = contradicts_places(survey, layout.places[: layout.placed])
            survey.suspected_places = (survey.suspected_places + 1) * is_wrong
            calibration.doubted = survey.suspected_places > 1
            calibration.report.news |= WRONG_PLACES * calibration.doubted


@large_kernel
def calibrate(calibration: Calibration, layout: Layout, spectra: Complexes, learns: bool) -> None:
    """Turn spectra (lanes, bins) into the rows of `layout`, in place.

    It `learns` every 16 ms, unless the frame says nothing of the microphones.
    """
    health, matching = calibration.health, calibration.matching
    _follow_levels(calibration, spectra)
    if learns and calibration.lanes > 1:
        compare(calibration.comparison, spectra)
        examine(health, calibration.comparison, matching)
        match(
            matching, calibration.comparison, health.used, calibration.subsets.order[health.used, 0]
        )
    if health.used != calibration.used or matching.inverted != calibration.inverted:
        _arrange(calibration, layout)
    _tell_of_health(calibration)
    _correct(calibration, spectra)
    if learns:
        row = survey_frame(calibration.survey, spectra, layout.placed)
        if row:
            _act_on_fit(calibration, layout, row)


@kernel
def report_microphones(calibration: Calibration, report: MicrophoneReport) -> bool:
    """Fill in every field of a hop's report; True if users should get events of it."""
    copy_struct(calibration.report, report)
    calibration.report.news = 0
    return report.news != 0
