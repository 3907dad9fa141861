"""Speech activity beside Silero VAD, bearing beside SRP-PHAT and MUSIC, and how words begin."""

import functools
from collections import defaultdict

import numpy as np
import silero_vad
import torch
from material import FAMILIES, Material, arguments, read
from measuring import print_table
from peers import bearings
from rooms import ARRAYS, LEVEL, POSITIONS, Hall, as_heard_by

import robaudio
from robaudio.core.chunks import Chunk
from robaudio.core.constants import HOP, RATE
from robaudio.simulation import looped

FRAME = 512  # Silero's
WORD, ONSET = round(0.4 * RATE), round(0.06 * RATE)
silero = functools.cache(lambda: silero_vad.load_silero_vad(onnx=True))


def listen(array: str, sound: np.ndarray, **settings: object) -> Chunk:
    return robaudio.FrontEnd(**ARRAYS[array], **settings).process(as_heard_by(array, sound))


def starts(array: str, sound: np.ndarray, **settings: object) -> np.ndarray:
    events = listen(array, sound, **settings).events
    return np.array([event["time"] for event in events if event["type"] == "speech_start"])


def first_microphone(sound: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(sound[:, 0].astype(np.float32))


def is_speech(target: np.ndarray, frame: int, within_db: float = 30) -> np.ndarray:
    energy = np.sum(target[: len(target) // frame * frame].reshape(-1, frame) ** 2, axis=1)
    return energy > 10 ** (-within_db / 10) * energy.max()


def frames(material: Material) -> None:
    wrong = defaultdict(list)
    for case in material.cases():
        truth = is_speech(case.target, FRAME)[:-1]
        found = {  # hop 2n spans frame n
            f"robaudio, {array}": listen(array, case.sound).speech_probability[::2]
            for array in ARRAYS
        }
        found["Silero VAD"] = silero().audio_forward(first_microphone(case.sound), RATE)[0].numpy()
        for name, probability in found.items():
            wrong[name].append(np.mean((probability[: len(truth)] > 0.5) != truth))
    rows = ([name, f"{100 * np.mean(each):.1f}"] for name, each in wrong.items())
    print_table(["", "32 ms frames wrong (%)"], rows)


def first_words(material: Material, hall: Hall, snr: float) -> tuple[np.ndarray, np.ndarray]:
    """The first 0.4 s of six sentences, at 2, 4, ... s: what is heard, and the target."""
    rng, dry = material.rng, np.zeros(14 * RATE, np.float32)
    for n in range(6):
        voice = read(material.talker())
        word = voice[160 * is_speech(voice, 160, 25).argmax() :][:WORD]
        dry[2 * (n + 1) * RATE :][:WORD] = word / word.std() * np.linspace(8, 0, WORD).clip(0, 1)
    heard, target = hall.voice(dry, rng.uniform(-70, 70), rng.uniform(1, 2))
    noise = hall.ambience([looped(rng, material.noise(), len(dry)) for _ in range(4)])
    noise += 0.1 * rng.standard_normal(noise.shape)
    return LEVEL * (heard + noise * 10 ** (-snr / 20)), LEVEL * target


def noise_alone(material: Material, crowd: bool, n: int) -> np.ndarray:
    """A minute, diffuse; every other machine is 2 m away."""
    rng, length = material.rng, 60 * RATE
    hall = Hall(rng, rng.uniform(0.3, 0.7))
    sound = material.babble(length) if crowd else material.noises[n % len(material.noises)]
    if n % 2 and not crowd:
        return hall.recorded(hall.voice(looped(rng, sound, length), rng.uniform(-70, 70), 2.0)[0])
    return hall.recorded(hall.ambience([looped(rng, sound, length) for _ in range(4)]))


def sensitivity(material: Material) -> None:
    rng, times = material.rng, 2 * np.arange(1, 7)
    halls = [Hall(rng, rng.uniform(0.3, 0.7)) for _ in range(material.count)]
    words = [
        [first_words(material, hall, snr)[0] for hall in halls for snr in snrs]
        for snrs in ((-5,), (0,), (20, 45, 70, 100))
    ]
    noises = [[noise_alone(material, crowd, n) for n in range(10)] for crowd in (False, True)]

    def figures(find) -> list[str]:
        def share(sounds: list[np.ndarray]) -> float:
            near = (abs(find(sound)[:, None] - times - 0.25) < 0.45 for sound in sounds)
            return 100 * np.mean([each.any(axis=0) for each in near])

        false = (str(sum(len(find(minute)) for minute in minutes)) for minutes in noises)
        return [*(f"{share(sounds):.0f}" for sounds in words), *false]

    def theirs(sound: np.ndarray) -> np.ndarray:
        spans = silero_vad.get_speech_timestamps(first_microphone(sound), silero())
        return np.array([span["start"] / RATE for span in spans])

    def ours(value: float) -> list[str]:
        columns = (figures(functools.partial(starts, each, sensitivity=value)) for each in ARRAYS)
        return [str(value), *map(" / ".join, zip(*columns, strict=True))]

    titles = ["words heard at −5 dB (%)", "at 0 dB", "at 20 to 100 dB"]
    titles += ["false starts in ten minutes: machines and music", "distant babble"]
    rows = [*map(ours, (0, 0.25, 0.5, 0.75, 1)), ["Silero VAD", *figures(theirs)]]
    print_table(["`sensitivity`: pair / ring", *titles], rows)


def onsets(material: Material) -> None:
    losses = defaultdict(list)
    for _ in range(material.count):
        sound, target = first_words(material, Hall(material.rng, 0.4), 30)
        for array in ARRAYS:
            for mode in "asr", "listen":
                output = listen(array, sound, mode=mode).speech
                for word in 2 * RATE * np.arange(1, 7):
                    arrival = word + np.argmax(abs(target[word:]) > 1e-3 * LEVEL)
                    wanted, kept = (each[arrival:][:ONSET].std() for each in (target, output))
                    losses[array, mode].append(20 * np.log10(wanted / kept))
    rows = (
        [f"{array}, `{mode}`", *(f"{loss:.1f}" for loss in np.percentile(each, [50, 90, 100]))]
        for (array, mode), each in losses.items()
    )
    print_table(["a first word's first 60 ms at 30 dB, dB lost", "median", "90%", "worst"], rows)


def bearing(material: Material) -> None:
    """All answer at the same moments: twice a second, where the talker is within 20 dB of peak."""
    errors = defaultdict(functools.partial(defaultdict, list))
    for case in material.cases():
        ends = np.flatnonzero(is_speech(case.target, HOP, 20)[:-3])
        ends = ends[np.unique(ends // 31, return_index=True)[1]][1:]
        for array, positions in POSITIONS.items():
            azimuths = listen(array, case.sound).azimuth
            latest = np.maximum.accumulate(np.arange(len(azimuths)) * ~np.isnan(azimuths))
            found = {"robaudio": np.nan_to_num(azimuths[latest[ends]])}
            sound = case.sound[:, [0, 4] if array == "pair" else slice(4)]
            for name, method in ("SRP-PHAT", "SRP"), ("MUSIC", "NormMUSIC"):
                found[name] = np.array(bearings(sound, positions, method, ends))
            for name, each in found.items():
                off = abs((each - case.azimuth + 180) % 360 - 180)
                errors[f"{name}, {array}"][case.family] += list(off)
    rows = (
        [name, *(f"{np.median(each):.1f} / {np.mean(each):.1f}" for each in by_family.values())]
        for name, by_family in errors.items()
    )
    print_table(["bearing error, median / mean (°)", *FAMILIES], rows)


def main() -> None:
    parts = {part.__name__: part for part in (frames, sensitivity, onsets, bearing)}
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        parts[name](Material(options))


if __name__ == "__main__":
    main()
