"""The chain's measurement of a pair's spacing and skew, over a whole recording."""

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes
from robaudio.core.constants import PHASES
from robaudio.core.geometry import Microphones
from robaudio.diagnosis.findings import Finding
from robaudio.pipeline.calibration.coherence import Coherence, add_frame
from robaudio.pipeline.calibration.spacing import (
    DELAY_STEP,
    Fit,
    best_spacing,
    contradicts,
    fit_pair,
    objection,
    shows_skew,
)

_TELLING = 0.25  # an objection that is worth a note


@kernel
def _fit_frames(
    fit: Fit, coherence: Coherence, first: Complexes, second: Complexes, spacing: float
) -> bool:
    for frame in range(0, len(first), PHASES):
        add_frame(coherence, first[frame], second[frame])
    fit_pair(fit, coherence)
    return shows_skew(fit, spacing)


class Baseline:
    """What two microphones' spectra (frames, bins) say of them, if `spacing` is expected.

    Attributes:
        skew: seconds by which the second is early; 0 unless that is clear.
    """

    def __init__(self, first: Complexes, second: Complexes, spacing: float) -> None:
        fit = Fit()
        is_skewed = _fit_frames(fit, Coherence(), first, second, spacing)
        self.skew = float(fit.skew * DELAY_STEP) if is_skewed else 0.0
        self.misfits = fit.skewed if is_skewed else fit.misfits

    def objection(self, spacing: float) -> float:
        """About 0.3 is a clear one. A tenth of the spacing is allowed for."""
        return float(objection(self.misfits, 0.9 * spacing, 1.1 * spacing))


def judge_skew(baseline: Baseline, channels: tuple[int, int]) -> Finding:
    early, late = channels[:: -1 if baseline.skew > 0 else 1]
    return Finding(
        "skew",
        "problem",
        f"skew: channel {early} is {1e6 * abs(baseline.skew):.0f} µs ahead of channel {late}. "
        "robaudio corrects that after a few seconds, but check the driver's I²S or TDM format.",
    )


def judge_spacing(baseline: Baseline, microphones: Microphones) -> Finding:
    spacing, (heard, _) = microphones.spacing, best_spacing(baseline.misfits)
    sounds = f"sounds like about {1000 * heard:.0f} mm"
    if (
        microphones.is_assumed
        and objection(baseline.misfits, spacing / 1.3, spacing * 1.3) > _TELLING
    ):
        remedy = "robaudio measures it as it runs; give --spacing to have it from the first word"
        return Finding("spacing", "note", f"the pair's spacing {sounds}. {remedy}.")
    if contradicts(baseline.misfits, spacing):
        remedy = "Measure it, and give --spacing in metres, or --array."
        wrong = f"the spacing is set to {1000 * spacing:.3g} mm but {sounds}. {remedy}"
        return Finding("spacing", "problem", wrong)
    if objection(baseline.misfits, 2.5 * spacing, 1.0) > _TELLING:
        return Finding("spacing", "ok", f"the sound fits a spacing of {1000 * spacing:.3g} mm")
    unsure = "this sound does not reveal the spacing; try talking from further away"
    return Finding("spacing", "note", unsure)
