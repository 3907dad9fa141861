"""The microphones in use and where they are: what calibration hands to the later stages."""

import math

import numpy as np

from robaudio.compiled.arithmetic import single
from robaudio.compiled.complex_vectors import PAIRED_LANES
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Floats, Struct, array
from robaudio.compiled.vectors import LANES
from robaudio.core.constants import BINS, FREQUENCIES
from robaudio.core.geometry import MOST_MICROPHONES
from robaudio.dsp.acoustics import SOUND_SPEED
from robaudio.dsp.hermitian import GROUPS, MOST_ENTRIES, entry

_UNKNOWN_GAP = 0.06  # m; taken to lie between a microphone with no place and any other
_WAVENUMBERS = (2 * np.pi * FREQUENCIES / SOUND_SPEED).astype(np.float32)


class Layout(Struct):
    """Microphone m is row m of the spectra. The first is the reference, the first two the pair.

    With a `count` of one, row 1 repeats row 0.
    """

    count: int
    placed: int  # how many of them, from the first, have known places; at least the pair
    oriented: bool  # azimuths mean something to the user, and can be steered to
    in_a_line: bool
    places: Floats = array(MOST_MICROPHONES, 2)  # m from the first, along the array's own axes
    # `revise` sets the rest.
    revision: int  # changes with any of the above
    selection: int  # changes when the rows become other signals, so that statistics are void
    broadside: float  # the pair's, in degrees
    spacing: float  # the pair's
    talker: float  # NaN, unless a revision has moved the bearings: where the last one is now
    coherence: Floats = array(BINS)  # of diffuse noise at the pair
    diffuse: Floats = array(GROUPS, MOST_ENTRIES, PAIRED_LANES)  # the same, between all


@kernel
def revise(layout: Layout, other_signals: bool) -> None:
    """Call it after changing the layout."""
    layout.revision += 1
    layout.selection += other_signals
    places, layout.talker = layout.places, math.nan
    layout.spacing = math.hypot(places[1, 0], places[1, 1])
    layout.broadside = math.degrees(math.atan2(-places[1, 1], places[1, 0]))
    for i in range(max(layout.count, 2)):
        for j in range(i + 1):
            gap = math.hypot(places[i, 0] - places[j, 0], places[i, 1] - places[j, 1])
            gap = gap if i < layout.placed else _UNKNOWN_GAP * single(i != j)
            for k in range(BINS):
                phase = _WAVENUMBERS[k] * gap
                coherence = math.sin(phase) / phase if phase > 0 else 1.0
                layout.diffuse[k // LANES, entry(i, j), k % LANES] = coherence
    for k in range(BINS):
        layout.coherence[k] = layout.diffuse[k // LANES, entry(1, 0), k % LANES]
