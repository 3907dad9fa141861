"""Speech activity beside Silero VAD, bearing beside SRP-PHAT and MUSIC, and steering."""

import functools
from collections import defaultdict

import numpy as np
import silero_vad
import torch
from material import Material, arguments, read
from measuring import print_table
from peers import bearings

import robaudio
from robaudio import simulation
from robaudio.core.chunks import Chunk
from robaudio.core.constants import RATE

FRAME = 512  # Silero's
silero = functools.cache(lambda: silero_vad.load_silero_vad(onnx=True))


def listen(material: Material, mixture: np.ndarray) -> Chunk:
    return robaudio.FrontEnd(spacing=material.spacing).process(mixture)


def activity(material: Material) -> None:
    wrong = defaultdict(list)
    for case in material.cases("hall", "babble", "appliance"):
        mixture = case.scene.mixture
        count = len(mixture) // FRAME - 1
        energy = np.sum(case.scene.target[: count * FRAME].reshape(count, -1) ** 2, axis=1)
        ours = listen(material, mixture).speech_probability[: 2 * count : 2]  # hop 2n spans frame n
        theirs = silero().audio_forward(torch.from_numpy(mixture[:, 0].copy()), RATE)[0, :count]
        for name, probability in ("robaudio", ours), ("Silero VAD", theirs.numpy()):
            wrong[name].append(np.mean((probability > 0.5) != (energy > 1e-3 * energy.max())))

    starts = defaultdict(list)
    minute = 60 * RATE
    for kind in "machines", "babble":
        minutes = []
        for n in range(10):
            noise = material.noises[n % len(material.noises)]
            noise = material.babble(minute) if kind == "babble" else noise
            source = material.rng.uniform(-70, 70) if kind == "machines" and n % 2 else None
            ones = material.rng.standard_normal(minute)  # sets the level only
            scene = simulation.scene(
                material.rng, ones, noise, 0, 0, 1, material.room(), material.positions, source
            )
            minutes.append(scene.noise)
        mixture = np.concatenate(minutes)
        events = listen(material, mixture).events
        starts["robaudio"].append(sum(event["type"] == "speech_start" for event in events))
        first = torch.from_numpy(mixture[:, 0].copy())
        starts["Silero VAD"].append(len(silero_vad.get_speech_timestamps(first, silero())))
    print_table(
        ["", "32 ms frames wrong (%)", "false starts: machines, music", "distant babble"],
        [[name, f"{100 * np.mean(wrong[name]):.1f}", *starts[name]] for name in wrong],
    )


def bearing(material: Material) -> None:
    errors = defaultdict(list)
    for case in material.cases("babble", "appliance"):
        mixture = case.scene.mixture
        found = {"robaudio": listen(material, mixture).azimuth}
        for name, method in ("SRP-PHAT", "SRP"), ("MUSIC", "NormMUSIC"):
            found[name] = np.array(bearings(mixture, material.positions, method))
        for name, azimuths in found.items():
            errors[name, case.family] += list(abs(azimuths[~np.isnan(azimuths)] - case.azimuth))
    rows = [
        [
            name,
            *(
                f"{np.median(e):.1f} / {np.mean(e):.1f}"
                for (n, _), e in errors.items()
                if n == name
            ),
        ]
        for name in found
    ]
    print_table(["bearing error, median / mean (°)", "babble", "appliance"], rows)


def turning(material: Material) -> None:
    rng, delays = material.rng, []
    for n in range(material.count):
        voice, room, first = read(material.talker()), material.room(), rng.uniform(-60, 60)
        second, turn = first - np.copysign(rng.uniform(50, 75), first), len(voice) // 512 * 256
        noise = material.noises[n % len(material.noises)]
        before, after = (
            simulation.scene(rng, part, noise, 5 * (n % 3), azimuth, 1, room, material.positions)
            for part, azimuth in ((voice[:turn], first), (voice[turn:], second))
        )
        chunk = listen(material, np.concatenate([before.mixture, after.mixture]))
        azimuths = chunk.azimuth[turn // chunk.hop :]
        near = abs(azimuths[~np.isnan(azimuths)] - second) < 15
        delays.append((near.argmax() if near.any() else len(near)) * chunk.hop / RATE)
    print(f"Back within 15° after a jump: median {np.median(delays):.2f} s of speech, ", end="")
    print(f"worst {max(delays):.2f} s.")


def steering(material: Material) -> None:
    rng, gains = material.rng, []
    for _ in range(material.count):
        room, left = material.room(0.3), rng.uniform(-60, 0)
        voices = [read(path) for path in rng.choice(material.talkers, 2, replace=False)]
        length, azimuths = min(map(len, voices)), (left, left + 60)
        scenes = [
            simulation.scene(rng, voice[:length], None, 30, azimuth, 1, room, material.positions)
            for voice, azimuth in zip(voices, azimuths, strict=True)
        ]
        mixture = scenes[0].mixture + scenes[1].mixture
        for scene, azimuth in zip(scenes, azimuths, strict=True):
            run = functools.partial(robaudio.enhance, spacing=material.spacing, direction=azimuth)
            outputs = [mixture[:, 0], run(mixture, RATE), run(mixture, RATE, mode="listen")]
            before, *after = (simulation.si_sdr(scene.target, output) for output in outputs)
            gains.append(np.array(after) - before)
    for mode, each in zip(("asr", "listen"), np.transpose(gains), strict=True):
        print(f"Steered, two talkers, `{mode}`: {each.mean():.1f} dB, worst {each.min():.1f}.")


def single_words(material: Material) -> None:
    """Each sentence's loudest 0.7 s that Whisper reads as a word or two when clean."""
    from recognisers import recogniser

    rng, transcribe, recognised, trials = material.rng, recogniser("whisper"), np.zeros(2, int), 0
    minute, length = 60 * RATE, round(0.7 * RATE)
    crowd = material.babble(minute)
    while trials < 4 * material.count:
        voice = read(material.talker())
        spans = silero_vad.get_speech_timestamps(torch.from_numpy(0.05 * voice), silero())
        word = voice[spans[rng.integers(len(spans))]["start"] :][:length]
        said = transcribe(np.pad(word, RATE // 2)).split()
        if not said:
            continue
        trials += 1
        spoken = np.pad(word, (minute, RATE // 2))
        snr = 5 + 10 * np.log10(len(word) / len(spoken))  # 5 dB while the word lasts
        azimuth = rng.uniform(-60, 60)
        mixture = simulation.scene(
            rng, spoken, crowd, snr, azimuth, 1, material.room(), material.positions
        ).mixture
        outputs = mixture[:, 0], robaudio.enhance(mixture, RATE, spacing=material.spacing)
        wanted = max(said, key=len)
        recognised += [wanted in transcribe(each[minute - RATE // 2 :]).split() for each in outputs]
    print(
        f"A word after a minute of babble, of {trials}: raw {recognised[0]}, ours {recognised[1]}."
    )


def main() -> None:
    parts = {part.__name__: part for part in (activity, bearing, turning, steering, single_words)}
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        parts[name](Material(options))


if __name__ == "__main__":
    main()
