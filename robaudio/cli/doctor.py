"""`robaudio doctor`: say what is wrong with the microphones."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robaudio.cli.listening import Device, listen_to_talker, send_talker
from robaudio.cli.options import option, with_settings
from robaudio.cli.process import prepare_kernels
from robaudio.cli.terminal import printable, with_flags
from robaudio.core.settings import Settings

if TYPE_CHECKING:
    from robaudio.diagnosis.findings import Finding

_FILE_SECONDS = 20.0


@with_settings(
    "spacing",
    "channels",
    "array",
    "echo_channel",
    "mounting",
    "suppressor",
    "weights",
    "low_latency",
)
def doctor(
    settings: Settings,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A recording, in place of a device.")
    ] = None,
    device: Device = None,
    duration: Annotated[
        float | None,
        typer.Option(min=1, max=60, metavar="S", help="Unset: 6 of a device, 20 of a file."),
    ] = None,
    left: Annotated[
        bool,
        typer.Option(
            "--left",
            help="Check the mounting, with a talker at the robot's left. "
            "With a device, --mounting implies it.",
        ),
    ] = False,
    ahead: Annotated[
        Path | None,
        option("FILE", "With a FILE and --left: a talker straight ahead, which shows any mirror."),
    ] = None,
) -> None:
    """Listen for a few seconds, or read a file, and say what is wrong. Stores nothing."""
    if file and device:
        raise ValueError("give a FILE or an --input device, not both")
    if ahead and not (file and left):
        raise ValueError("--ahead goes with a FILE and --left; with a device, --left asks for both")
    prepare_kernels()
    if file:
        findings = _examine_file(file, duration or _FILE_SECONDS, settings, left, ahead)
    else:
        findings, settings = _examine_device(device, duration or 6.0, settings, left)
    problems = sum(finding.verdict == "problem" for finding in findings)
    for finding in findings:
        print(f"{finding.verdict:8} {with_flags(finding.message)}")
    if problems and (profile := settings.profile) and profile.advice:
        print(printable(f"{'note':8} {profile.title}: {profile.advice}"))
    print(f"{problems} problem{'s' * (problems != 1)} found.")
    raise typer.Exit(1 if problems else 0)


def _examine_file(
    file: Path, seconds: float, settings: Settings, left: bool, ahead: Path | None
) -> list["Finding"]:
    from robaudio.diagnosis import diagnose
    from robaudio.files.reading import open_audio, read_audio, read_start

    with open_audio(file) as recording:
        audio, rate, second = read_start(recording, seconds), recording.layout.rate, None
        if ahead:
            second, second_rate = read_audio(ahead, seconds)
            if (second_rate, second.shape[1]) != (rate, audio.shape[1]):
                raise ValueError(f"{ahead} differs from {file} in its rate or channels")
        return diagnose(audio, rate, settings, left, second, recording.blocks)


def _examine_device(
    device: str | None, seconds: float, settings: Settings, left: bool
) -> tuple[list["Finding"], Settings]:
    left |= settings.mounting != 0
    place = "a metre to the robot's left" if left else "a little to one side"
    heard, second = listen_to_talker(device, seconds, settings, place), None
    audio, settings = heard.audio, heard.settings
    known = f", as the array {settings.array}" if settings.array else ""
    print(printable(f"Heard {heard.name}: {audio.shape[1]} channels at {heard.rate} Hz{known}."))
    if left and not settings.microphones(audio.shape[1]).in_a_line:
        send_talker("a metre straight ahead of the robot")
        second = listen_to_talker(device, seconds, settings, "straight ahead").audio

    from robaudio.diagnosis import diagnose

    return diagnose(audio, heard.rate, settings, left, second), settings
