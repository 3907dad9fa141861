"""`robaudio demo`: enhance a simulated scene and measure the gain; report on a conversation."""

import functools
from pathlib import Path
from typing import Annotated

import typer

from robaudio.cli.options import Force, with_settings
from robaudio.cli.process import prepare_kernels
from robaudio.cli.terminal import printable, progress_bar
from robaudio.core.settings import Settings
from robaudio.files.outputs import check_outputs


@with_settings("suppressor", "weights")
def demo(
    settings: Settings,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")
    ] = Path("robaudio-demo"),
    force: Force = False,
) -> None:
    """Make a noisy scene, clean it up, and show the gain. Needs no microphone; plays nothing."""
    before, after, picture = (output / name for name in ("before.wav", "after.wav", "picture.png"))
    conversation, report = output / "conversation.wav", output / "report.html"
    check_outputs([before, after, picture, conversation, report], [], force)
    with progress_bar() as bar:
        bar.add_task("making and cleaning a noisy scene", total=None)
        prepare_kernels()
        from robaudio.core.constants import RATE
        from robaudio.files.enhancing import Results, enhance_recording
        from robaudio.files.reading import open_audio, read_audio
        from robaudio.files.writing import write_audio
        from robaudio.simulation import si_sdr
        from robaudio.simulation.demo import DESCRIPTION, demo_scene

        scene, listening = demo_scene(), Settings(**settings.keywords() | {"mode": "listen"})
        write_audio(before, scene.mixture, RATE)
        with open_audio(before) as recording:
            enhance_recording(recording, Results(after, plot=picture), listening, lambda _: None)
        noisy, clean = (si_sdr(scene.target, read_audio(path)[0][:, 0]) for path in (before, after))
        _report_on_conversation(conversation, report, listening)

    print(f"Simulated {DESCRIPTION}.")
    print(f"SI-SDR: {noisy:.1f} dB before, {clean:.1f} dB after: a gain of {clean - noisy:.1f} dB")
    print(printable(f"Listen to {before} and {after}, and look at {picture}"))
    print(printable(f"Open {report} in a browser, to see it follow two talkers and itself"))
    print("Your own recording: robaudio enhance IN.wav -o OUT.wav --mode listen --report OUT.html")


def _report_on_conversation(conversation: Path, report: Path, settings: Settings) -> None:
    from robaudio.core.constants import RATE
    from robaudio.files.enhancing import Results, enhance_recording
    from robaudio.files.reading import open_audio
    from robaudio.files.writing import write_audio
    from robaudio.monitor.report import report_writer
    from robaudio.simulation import demo

    settings = Settings(**settings.keywords() | {"array": demo.CONVERSATION_ARRAY})
    write_audio(conversation, demo.conversation(), RATE)
    with open_audio(conversation) as recording:
        watcher = functools.partial(report_writer, report)
        enhance_recording(recording, Results(None), settings, lambda _: None, watcher)
