"""`robaudio live`."""

import contextlib
import itertools
import math
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

import robaudio
from robaudio.cli.options import Force, option, with_settings
from robaudio.cli.process import on_stop, prepare_kernels
from robaudio.cli.terminal import printable, say
from robaudio.core.settings import Settings
from robaudio.live.defaults import DEFAULT_BUFFER, DEFAULT_WAIT

if TYPE_CHECKING:
    from robaudio.live.statistics import Statistics, TalkerStatus
    from robaudio.live.stream import Stream

Input = Annotated[
    str | None,
    typer.Option("--input", metavar="NAME", help="Words of the array's name. Unset: the default."),
]
Buffer = Annotated[
    float,
    typer.Option(metavar="S", help="An output device's buffer: less delay, or fewer dropouts."),
]

_REFRESH = 0.1  # s
_METER_FLOOR, _METER_WIDTH = -70, 7  # dBFS, characters


class Command(typer.core.TyperCommand):
    def parse_args(self, context: Any, words: list[str]) -> list[str]:
        """Typer has no option whose value may be left out."""
        words = [
            "--monitor=true" if word == "--monitor" and following.startswith("-") else word
            for word, following in itertools.pairwise([*words, "-"])
        ]
        return super().parse_args(context, words)


@with_settings()
def live(
    settings: Settings,
    device: Input = None,
    output: Annotated[
        str | None,
        option(
            "NAME|FILE|-",
            "A device to play to, a .wav file, or - for mono s16le.",
            "--output",
            "-o",
        ),
    ] = None,
    microphone: Annotated[
        bool,
        typer.Option("--microphone", help="Offer the audio to all programs as a microphone."),
    ] = False,
    record: Annotated[
        str | None, option("FILE|DIR/", "Keep all raw channels: a .wav, or time-stamped files.")
    ] = None,
    events: Annotated[str | None, option("FILE|-", "Write events as JSON lines.")] = None,
    duration: Annotated[float | None, option("S", "Stop after this long. Unset: Ctrl-C.")] = None,
    force: Force = False,
    echo_sink: Annotated[
        bool,
        typer.Option("--echo-sink", help="Offer a sink for the robot's voice; cancel its echo."),
    ] = False,
    speaker: Annotated[
        str | None, option("NAME", "Where the echo sink plays. Unset: the default output.")
    ] = None,
    input_rate: Annotated[int | None, option("HZ", "Unset: the device's own.")] = None,
    input_channels: Annotated[int | None, option("N", "Unset: all that the device has.")] = None,
    buffer: Buffer = DEFAULT_BUFFER,
    wait: Annotated[
        float, option("S", "Wait this long for a device that is missing at the start; or inf.")
    ] = DEFAULT_WAIT,
    monitor: Annotated[
        str | None,
        option("[PORT]", "Serve a page that shows what is heard, on loopback or at ADDRESS:PORT."),
    ] = None,
) -> None:
    """Clean a microphone array's audio as it comes. Plays and stores only what is asked for."""
    if speaker and not echo_sink:
        raise ValueError("--speaker is for --echo-sink: to hear the cleaned audio, use --output")
    prepare_kernels()
    routing = {
        "output": output,
        "microphone": microphone,
        "record": record,
        "events": events,
        "duration": duration,
        "force": force,
        "echo_sink": echo_sink,
        "speaker": speaker,
        "input_rate": input_rate,
        "input_channels": input_channels,
        "buffer": buffer,
        "wait": wait,
        "monitor": monitor,
    }
    with (
        on_stop(),
        contextlib.suppress(KeyboardInterrupt),  # the usual way to end a recording
        robaudio.listen(device, **routing, **settings.keywords()) as stream,
    ):
        if not (output or microphone or record or events or monitor or stream.statistics().absent):
            say(
                "listening only; for the cleaned audio add --output FILE.wav, --output DEVICE, "
                "--output - or --microphone"
            )
        if sys.stderr.isatty():
            _show_status(stream)
        while not stream.wait(1.0):
            pass


def _show_status(stream: "Stream") -> None:
    from rich import console, live, text

    terminal = console.Console(stderr=True)
    with live.Live(console=terminal, auto_refresh=False, redirect_stdout=False) as display:
        while not stream.wait(_REFRESH):
            line = text.Text(
                status_line(stream.statistics(), terminal.width), no_wrap=True, overflow="crop"
            )
            display.update(line, refresh=True)


def _meter(level: float) -> str:
    filled = round(_METER_WIDTH * min(max(1 - level / _METER_FLOOR, 0), 1))
    return "#" * filled + "." * (_METER_WIDTH - filled)


def _bearing(talker: "TalkerStatus") -> str:
    angle = "?" if math.isnan(talker.azimuth) else f"{talker.azimuth:+.0f}"
    return f"({angle})" if talker.ignored else angle + "*" * talker.speaking


def status_line(now: "Statistics", columns: int = 80) -> str:
    """Every talker's bearing fits: the delay, the gain and the load give way, in that order."""
    if now.absent or not now.levels:
        return f"waiting for {printable(', '.join(now.absent) or 'audio')}"
    levels = "/".join(f"{level:3.0f}" for level in now.levels)
    talkers = " ".join(map(_bearing, now.talkers))
    fields = {
        "levels": f"{_meter(max(now.levels))} in {levels} out {now.output_level:3.0f} dB",
        "gain": f"gain {now.gain + now.volume:+3.0f} dB",
        "delay": f"delay {1000 * now.delay:.0f} ms",
        "load": f"load {now.load:.0%}",
        "drops": f"drops {now.lost + now.dropped:.1f} s" + (talkers and f" at {talkers}"),
    }
    for spare in "delay", "gain", "load":
        if len(" ".join(fields.values())) > columns:
            del fields[spare]
    return " ".join(fields.values())
