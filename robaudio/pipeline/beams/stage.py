"""Every signal that the suppressor of one slot chooses from."""

from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.beams.mvdr import AIMED, LEARNT, Mvdr, form_beams, learn_beams
from robaudio.pipeline.beams.pair import PairBeam, aim, form_pair, learn_pair
from robaudio.pipeline.calibration.layout import Layout
from robaudio.pipeline.ica import Ica, estimate_noise


class Beams(Struct):
    pair: PairBeam
    mvdr: Mvdr
    noise: Complexes = array(BINS)  # with the talker cancelled; zero without a pair
    projected_noise: Complexes = array(BINS)  # the same, as the first microphone hears it


@kernel
def listen_toward(
    beams: Beams,
    layout: Layout,
    ica: Ica,
    spectra: Complexes,
    azimuth: float,
    steered: bool,
    tick: bool,
) -> None:
    """ICA cancels whoever is loudest, so `steered` beams take their noise from their own null."""
    pair = beams.pair
    aim(pair, layout, azimuth)
    form_pair(pair, spectra)
    if layout.count > 1:
        form_beams(beams.mvdr, layout, spectra, pair.steering[:], tick)
    else:
        for k in range(BINS):
            beams.mvdr.beams[AIMED, k] = beams.mvdr.beams[LEARNT, k] = pair.toward[k]
    if steered or layout.count == 1:
        for k in range(BINS):
            beams.noise[k], beams.projected_noise[k] = pair.null[k], pair.predicted[k]
    else:
        estimate_noise(ica, spectra, beams.noise[:], beams.projected_noise[:])


@kernel
def learn_from_output(
    beams: Beams,
    count: int,
    spectra: Complexes,
    speech: Complexes,
    share: Floats,
    probability: float,
) -> None:
    learn_pair(beams.pair, spectra, share)
    learn_beams(beams.mvdr, count, spectra, speech, share, probability)
