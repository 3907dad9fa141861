"""`robaudio doctor`: say what is wrong with the microphones."""

from pathlib import Path
from typing import Annotated

import typer

from robaudio.cli.options import with_settings
from robaudio.cli.process import prepare_kernels
from robaudio.cli.terminal import printable, progress_bar, say
from robaudio.core.settings import Settings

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
    device: Annotated[
        str | None, typer.Option("--input", metavar="NAME", help="Words of the device's name.")
    ] = None,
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
) -> None:
    """Listen for a few seconds, or read a file, and say what is wrong. Stores nothing."""
    if file and device:
        raise ValueError("give a FILE or an --input device, not both")
    prepare_kernels()
    if file:
        from robaudio.files.reading import read_audio

        audio, rate = read_audio(file, duration or _FILE_SECONDS)
    else:
        from robaudio.live.raw import capture_raw

        left |= settings.mounting != 0
        where = "a metre to the robot's left" if left else "a little to one side"
        with progress_bar() as bar:
            bar.add_task("listening", total=None)
            heard = capture_raw(
                device, duration or 6.0, settings, lambda: say(f"talk now, from {where}")
            )
        audio, rate, settings = heard.audio, heard.rate, heard.settings
        known = f", as the array {settings.array}" if settings.array else ""
        print(printable(f"Heard {heard.name}: {audio.shape[1]} channels at {rate} Hz{known}."))

    from robaudio.diagnosis import diagnose

    findings = diagnose(audio, rate, settings, left)
    problems = sum(finding.verdict == "problem" for finding in findings)
    for finding in findings:
        print(f"{finding.verdict:8} {finding.message}")
    if problems and (profile := settings.profile) and profile.advice:
        print(printable(f"{'note':8} {profile.title}: {profile.advice}"))
    print(f"{problems} problem{'s' * (problems != 1)} found.")
    raise typer.Exit(1 if problems else 0)
