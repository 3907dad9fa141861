"""`robaudio calibrate`: write a profile for an array as it sits on the robot."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robaudio.cli.listening import Device, listen_to_talker, send_talker
from robaudio.cli.options import Force, option, with_settings
from robaudio.cli.process import prepare_kernels
from robaudio.cli.terminal import printable, say
from robaudio.core.geometry import save_profile
from robaudio.core.limits import MOST_CHANNELS
from robaudio.core.settings import Settings
from robaudio.files.outputs import check_outputs, is_stream, staged, writing_to

if TYPE_CHECKING:
    from numpy import ndarray

_FILE_SECONDS, _DEVICE_SECONDS = 20.0, 5.0


@with_settings("array", "spacing", "echo_channel")
def calibrate(
    settings: Settings,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[AHEAD LEFT OTHER]",
            help="Recordings of a voice from ahead, from the left and from anywhere else, in "
            "place of a device.",
        ),
    ] = None,
    output: Annotated[Path, option("FILE", "The profile to write.", "-o", "--output")] = Path(
        "array.json"
    ),
    device: Device = None,
    input_channels: Annotated[
        int | None,
        typer.Option(
            min=2,
            max=MOST_CHANNELS,
            metavar="N",
            help="How many the device has, if it does not say.",
        ),
    ] = None,
    duration: Annotated[
        float | None,
        typer.Option(
            min=2, max=60, metavar="S", help="Of each. Unset: 5 of a device, 20 of a file."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Find an array's microphones, their places and the mounting, and write them as a profile."""
    if files and (device or input_channels):
        raise ValueError("give three recordings or an --input device, not both")
    if files and len(files) != 3:
        raise ValueError("give three recordings: from ahead, from the left, and from anywhere else")
    if is_stream(output):
        raise ValueError("the profile is a file: give its name to --output")
    check_outputs([output], files or [], force)
    prepare_kernels()
    from robaudio.diagnosis import placing

    if files:
        recordings, rate = _read(files, duration or _FILE_SECONDS)
    else:
        recordings = []
        for step, place in enumerate(placing.PLACES, 1):
            say(f"step {step} of 3: you will talk from {place}, until it stops listening")
            if sys.stdin.isatty():
                typer.prompt("Press Enter when ready", "", show_default=False, err=True)
            send_talker("your place, a metre from the array and near its height")
            heard = listen_to_talker(
                device, duration or _DEVICE_SECONDS, settings, place, input_channels
            )
            recordings.append(heard.audio)
        rate, settings = heard.rate, heard.settings

    profile, lines = placing.calibrate(recordings, rate, settings)
    with staged(output) as partial, writing_to(output):
        save_profile(profile, partial)
    for line in lines:
        print(line)
    print(
        printable(f"Use it with --array {shlex.quote(str(output))}; 0° is then the robot's ahead.")
    )


def _read(files: list[Path], seconds: float) -> tuple[list["ndarray"], int]:
    from robaudio.files.reading import read_audio

    recordings, rates = zip(*(read_audio(file, seconds) for file in files), strict=True)
    if len({(audio.shape[1], rate) for audio, rate in zip(recordings, rates, strict=True)}) > 1:
        raise ValueError(
            "the recordings differ in rate or channels: make all three with one device"
        )
    return list(recordings), rates[0]
