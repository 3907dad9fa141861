"""`robaudio separate`: one file for each source in a recording."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from robaudio.cli.options import Force, option
from robaudio.cli.process import on_stop, prepare_kernels
from robaudio.cli.terminal import printable, progress_bar, say
from robaudio.core.geometry import Position
from robaudio.core.settings import DEFAULT_SPACING, SOLVERS, Settings
from robaudio.separation.limits import (
    CONVOLUTIVE,
    INSTANTANEOUS,
    ChannelError,
    Limits,
    check_memory,
)

if TYPE_CHECKING:
    import numpy as np

    from robaudio.files.reading import Recording

METHODS = {
    "ica": CONVOLUTIVE,
    "infomax": CONVOLUTIVE,
    "desm": INSTANTANEOUS,
    "jade": INSTANTANEOUS,
    "fd-desm": CONVOLUTIVE,
}


def separate(
    recording: Annotated[Path, typer.Argument(metavar="IN", help="An audio file.")],
    folder: Annotated[Path, option("DIR", "Gets source-1.wav and so on.", "-o", "--output")],
    method: Annotated[
        str,
        option(
            "NAME",
            f"ica, infomax or fd-desm for a room (up to {CONVOLUTIVE.most_minutes:g} minutes); "
            f"desm or jade for a mix without delays (up to {INSTANTANEOUS.most_minutes:g}).",
        ),
    ] = "ica",
    n_talkers: Annotated[
        int | None,
        option(
            "N",
            "In a room: 1 or 2 voices in noise, with directions. For desm: how many.",
            "--talkers",
        ),
    ] = None,
    solver: Annotated[
        str | None, option("NAME", f"For --talkers 1, which it implies: {', '.join(SOLVERS)}.")
    ] = None,
    channels: Annotated[
        str | None, option("A,B,...", "The channels to use, from 0. Unset: all microphones.")
    ] = None,
    spacing: Annotated[
        float | None, option("METRES", "Between neighbours in a line. Unset: a 21.5 mm pair.")
    ] = None,
    array: Annotated[str | None, option("NAME|FILE", "The microphone array's profile.")] = None,
    noise: Annotated[Path | None, option("FILE", "Also write what is in no source.")] = None,
    force: Force = False,
) -> None:
    """Split a recording into its sources, each as the first channel holds it.

    The order: ica, infomax and fd-desm put the most speech-like first, desm the one with most
    pauses, jade the largest kurtosis, and --talkers 2 the smaller azimuth.
    """
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}: use one of {', '.join(METHODS)}")
    settings = Settings(spacing=spacing, array=array, solver=solver)
    keywords = _keywords(method, 1 if solver and n_talkers is None else n_talkers, solver)
    if noise and method != "desm" and keywords.get("n_talkers") is None:
        raise ValueError("--noise needs --talkers or desm: otherwise the sources hold everything")

    from robaudio import separation
    from robaudio.files.outputs import check_outputs
    from robaudio.files.reading import open_audio
    from robaudio.files.writing import write_audio

    with open_audio(recording) as opened, _naming_the_option():
        rate, n_channels = opened.layout.rate, opened.layout.n_channels
        chosen = _choose_channels(channels, settings, n_channels, keywords.get("n_talkers") == 1)
        paths = [folder / f"source-{n + 1}.wav" for n in range(len(chosen))]
        check_outputs([*paths, noise] if noise else paths, [recording], force)
        audio = _read(opened, chosen, METHODS[method])
    arguments: tuple[Any, ...] = (audio,) if method == "jade" else (audio, rate)
    if METHODS[method] is CONVOLUTIVE:
        keywords["positions"] = _positions(settings, chosen, n_channels, spacing is not None)
        if keywords["n_talkers"] == 2 and not keywords["positions"]:
            raise ValueError(
                f"directions need the positions of all {len(chosen)} microphones: name the "
                "--array, or give the --spacing of a line of them"
            )

    prepare_kernels()
    from robaudio.core.constants import RATE

    rate = RATE if METHODS[method] is CONVOLUTIVE else rate
    with progress_bar() as progress, _naming_the_option():
        progress.add_task(f"separating by {method}", total=None)
        result = getattr(separation, method.replace("-", "_"))(*arguments, **keywords)
    with on_stop(), contextlib.ExitStack() as together:
        for path, source in zip(paths, result.sources.T, strict=False):
            write_audio(path, source, rate, "FLOAT", together)
        if noise:
            rest = 0 * source if result.rest is None else result.rest
            subtype = "FLOAT" if noise.suffix.lower() == ".wav" else "PCM_24"
            write_audio(noise, rest, rate, subtype, together)
    for n, path in enumerate(paths[: result.sources.shape[1]]):
        print(printable(path) + (f"\tazimuth {result.azimuths[n]:.0f}" if result.azimuths else ""))
    for path in filter(Path.exists, paths[result.sources.shape[1] :]):
        say(f"{path} is left from an earlier run")


@contextlib.contextmanager
def _naming_the_option() -> Iterator[None]:
    try:
        yield
    except ChannelError as error:
        raise ValueError(f"{error} (--channels)") from error


def _keywords(method: str, talkers: int | None, solver: str | None) -> dict[str, Any]:
    if METHODS[method] is CONVOLUTIVE:
        return {"n_talkers": talkers, "solver": solver}
    if solver:
        raise ValueError(f"{method} has no permutations to solve: drop --solver")
    if method == "jade" and talkers is not None:
        raise ValueError("jade returns one source for each channel: drop --talkers, or use desm")
    return {} if talkers is None else {"n_talkers": talkers}


def _choose_channels(
    listed: str | None, settings: Settings, n_channels: int, pair_only: bool
) -> list[int]:
    raw = settings.microphones(n_channels).channels if settings.array else range(n_channels)
    if listed is None:
        return list(raw[:2] if settings.array and pair_only else raw)
    chosen = [int(word) if word.strip().isdecimal() else -1 for word in listed.split(",")]
    if len(set(chosen) & set(raw)) < len(chosen):
        raise ValueError(
            f"--channels must be distinct, from {','.join(map(str, sorted(raw)))}, not {listed!r}"
        )
    return chosen


def _positions(
    settings: Settings, chosen: list[int], n_channels: int, spacing_given: bool
) -> list[Position]:
    """In the frame of the first two microphones, as everywhere; empty if nothing tells them."""
    if settings.array:
        array = Settings(array=settings.array, channels=chosen[:2]).microphones(n_channels)
        return [array.positions[array.channels.index(channel)] for channel in chosen]
    known = spacing_given or len(chosen) == 2
    return (
        [(n * (settings.spacing or DEFAULT_SPACING), 0.0) for n in range(len(chosen))]
        if known
        else []
    )


def _read(recording: "Recording", chosen: list[int], limits: Limits) -> "np.ndarray":
    """Refuses at once if the header gives the length, and otherwise on passing the limit."""
    import numpy as np

    rate, blocks, count = recording.layout.rate, [np.empty((0, len(chosen)), np.float32)], 0
    limits.check_size(recording.frames or 0, len(chosen), rate)
    check_memory(12 * (recording.frames or 0) * len(chosen))  # the least that any method needs
    for block in recording.blocks:
        blocks.append(block[:, chosen])
        count += len(block)
        limits.check_size(count, len(chosen), rate)
    return np.concatenate(blocks)
