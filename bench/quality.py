"""Quality, word errors and CPU beside the installable denoisers, in one run."""

import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from material import FAMILIES, Material, arguments
from measuring import print_table, timed
from peers import PEERS
from pesq import pesq
from pystoi import stoi
from rich.progress import track
from rooms import ARRAYS, as_heard_by

import robaudio
from robaudio.core.constants import RATE
from robaudio.simulation import si_sdr

MIXED_BACK = 0.25  # as in `asr`
# From a scene's sound: the output for people, the one for recognisers, and the first's CPU time.
System = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, float]]


def peer(load: Callable[[], Callable], sound: np.ndarray) -> tuple:
    heard = np.ascontiguousarray(sound[:, 0], np.float32)
    output, seconds = timed(functools.partial(load(), heard))
    return output, output + MIXED_BACK * (heard - output), seconds


def ours(array: str, sound: np.ndarray, **settings: object) -> tuple:
    enhance = functools.partial(
        robaudio.enhance, as_heard_by(array, sound), RATE, **ARRAYS[array], **settings
    )
    output, seconds = timed(functools.partial(enhance, mode="listen"))
    return output, enhance(mode="asr"), seconds


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--wer", nargs="*", default=[], choices=["whisper", "wav2vec2"])
    parser.add_argument("--weights")
    options = parser.parse_args()
    if options.wer:
        from recognisers import recogniser, transcript_of, word_errors

    kinds = {"subtraction, ": {"suppressor": "subtraction"}, "": {"weights": options.weights}}
    systems: dict[str, System] = {
        "unprocessed": functools.partial(peer, lambda: np.copy),
        **{name: functools.partial(peer, load) for name, load in PEERS.items()},
        **{
            f"robaudio, {kind}{array}": functools.partial(ours, array, **settings)
            for kind, settings in kinds.items()
            for array in ARRAYS
        },
    }
    robaudio.FrontEnd().process(np.zeros((1, 2)))  # so that no timing includes loading it
    scores, errors, seconds = defaultdict(list), defaultdict(int), defaultdict(float)
    cases = Material(options).cases()
    for case in track(cases, "scenes", len(FAMILIES) * options.scenes, transient=True):
        for name, system in systems.items():
            *outputs, spent = system(case.sound)
            both, seconds[name] = (case.target, outputs[0]), seconds[name] + spent
            scores[name].append((si_sdr(*both), stoi(*both, RATE), pesq(RATE, *both)))
            for model in options.wer:
                said = transcript_of(case.talker)
                counts = [word_errors(said, recogniser(model)(each)) for each in outputs]
                errors[name, model] += np.array(counts)

    rows = []
    for name in systems:
        sdr, intelligibility, quality = np.mean(scores[name], axis=0)
        rates = [
            " / ".join(f"{100 * wrong / words:.1f}" for wrong, words in errors[name, model])
            for model in options.wer
        ]
        cpu = seconds[name] / seconds["WebRTC, level 2"]
        rows.append(
            [name, f"{sdr:.1f}", f"{intelligibility:.3f}", f"{quality:.2f}", *rates, f"{cpu:.1f}"]
        )
    wer_titles = [f"word errors, {model} (%): alone / mixed back" for model in options.wer]
    print_table(["system", "SI-SDR (dB)", "STOI", "PESQ", *wer_titles, "CPU (× WebRTC)"], rows)
    for model in options.wer[:1]:
        print(f"{errors['unprocessed', model][0, 1]} words")


if __name__ == "__main__":
    main()
