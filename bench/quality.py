"""Quality, word errors and CPU beside the installable denoisers, in one run."""

import functools
from collections import defaultdict
from collections.abc import Callable

import numpy as np
from material import FAMILIES, Material, arguments, noisy_speech
from measuring import print_table, timed
from peers import PEERS
from pesq import pesq
from pystoi import stoi
from rich.progress import track

import robaudio
from robaudio.core.constants import RATE
from robaudio.simulation import si_sdr

System = Callable[[], Callable[[np.ndarray], np.ndarray]]


def on_first_microphone(load: System) -> System:
    def loaded() -> Callable[[np.ndarray], np.ndarray]:
        denoise = load()
        return lambda mixture: denoise(np.ascontiguousarray(mixture[:, 0]))

    return loaded


def ours(**settings: object) -> System:
    return lambda: functools.partial(robaudio.enhance, rate=RATE, **settings)


def cpu_seconds(system: System, audio: np.ndarray) -> float:
    return timed(functools.partial(system(), audio))[1]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--wer", nargs="*", default=[], choices=["whisper", "wav2vec2"])
    parser.add_argument("--weights")
    parser.add_argument("--only", help="the systems whose names contain this")
    options = parser.parse_args()
    if options.wer:
        from recognisers import recogniser, transcript_of, word_errors

    learned = {"spacing": options.spacing, "weights": options.weights}
    systems = {
        "unprocessed": on_first_microphone(lambda: np.copy),
        **{name: on_first_microphone(load) for name, load in PEERS.items()},
        "robaudio, subtraction": ours(spacing=options.spacing, suppressor="subtraction"),
        "robaudio, `listen`": ours(mode="listen", **learned),
        "robaudio, `asr` (default)": ours(**learned),
    }
    systems = {name: each for name, each in systems.items() if (options.only or "") in name}
    scores, errors = defaultdict(list), defaultdict(list)
    cases = Material(options).cases(*FAMILIES[:-1])
    for case in track(cases, "scenes", 3 * options.scenes, transient=True):
        target = case.scene.target
        for name, system in systems.items():
            output = system()(case.scene.mixture)
            measures = (
                si_sdr(target, output),
                stoi(target, output, RATE),
                pesq(RATE, target, output),
            )
            scores[name].append(measures)
            for model in options.wer:
                heard = recogniser(model)(output)
                errors[name, model].append(word_errors(transcript_of(case.talker), heard))

    audio, rows = noisy_speech(60), []
    unit = min(cpu_seconds(on_first_microphone(PEERS["WebRTC, level 2"]), audio) for _ in range(3))
    for name, system in systems.items():
        sdr, intelligibility, quality = np.mean(scores[name], axis=0)
        counts = [np.sum(errors[name, model], axis=0) for model in options.wer]
        cpu = min(cpu_seconds(system, audio) for _ in range(2)) / unit
        rates = [f"{100 * wrong / words:.1f}" for wrong, words in counts]
        rows.append(
            [name, f"{sdr:.1f}", f"{intelligibility:.3f}", f"{quality:.2f}", *rates, f"{cpu:.1f}"]
        )
    wer_titles = [f"word errors, {model} (%)" for model in options.wer]
    print_table(["system", "SI-SDR (dB)", "STOI", "PESQ", *wer_titles, "CPU (× WebRTC)"], rows)
    print(f"WebRTC takes {unit / 60:.4f} of real time.")


if __name__ == "__main__":
    main()
