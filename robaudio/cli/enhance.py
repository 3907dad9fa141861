"""`robaudio enhance`: files, folders and pipes."""

import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from robaudio.cli.options import Force, option, with_settings
from robaudio.cli.process import on_stop, prepare_kernels, quiet_decoder, usable_cores
from robaudio.cli.terminal import about, describe, progress_bar, say
from robaudio.core.limits import MOST_CHANNELS
from robaudio.core.settings import Settings
from robaudio.files.folders import pair_with_outputs
from robaudio.files.outputs import STANDARD_STREAM, OutputGuard, is_stream
from robaudio.files.utterance_folder import admit_folder

if TYPE_CHECKING:
    from robaudio.files.enhancing import Results, Watcher
    from robaudio.files.reading import Recording

RawFormat = Literal["u8", "s16le", "s24le", "s32le", "f32le"]
_Job = tuple[Path, Path | None, Path | None]  # an input, its speech, and its utterances
_PROFILE_FORMATS = {"int16": "s16le", "int32": "s32le", "float32": "f32le", None: "s16le"}


@with_settings()
def enhance(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="IN...", help="Audio files, folders, or - for standard input."),
    ],
    settings: Settings,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE|DIR|-",
            help="Where the speech goes, in mono; - is raw s16le on standard output.",
        ),
    ] = None,
    utterances: Annotated[
        Path | None, option("DIR", "Write a file for each utterance, and an index of them.")
    ] = None,
    noise: Annotated[Path | None, option("FILE", "Also write the estimated noise.")] = None,
    events: Annotated[Path | None, option("FILE", "Also write events, as JSON lines.")] = None,
    plot: Annotated[Path | None, option("FILE", "Also draw before, after and the talkers.")] = None,
    report: Annotated[
        Path | None, option("FILE.html", "Also write a page to look at, listen to and seek in.")
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", min=1, metavar="N", help="Files at once. Unset: one a core."),
    ] = None,
    force: Force = False,
    input_rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="Rate of raw input. Unset: 16000.")
    ] = None,
    input_channels: Annotated[
        int | None,
        typer.Option(min=1, max=MOST_CHANNELS, metavar="N", help="Its channels. Unset: 2."),
    ] = None,
    input_format: Annotated[
        RawFormat | None, typer.Option(help="Its samples. Unset: s16le. --array sets all three.")
    ] = None,
) -> None:
    """Clean up the speech in files, folders or a pipe."""
    extras = [path for path in (noise, events, plot, report) if path]
    if not (output or utterances or extras):
        raise typer.BadParameter("say where the speech goes", param_hint="--output")
    if utterances == STANDARD_STREAM:
        raise ValueError("--utterances takes a folder: for a pipe, give -o - and --events FILE")
    destination, piped = Path(output) if output else None, inputs == [STANDARD_STREAM]
    many, to_folder = len(inputs) > 1 or inputs[0].is_dir(), bool(output and _is_folder(output))
    if not piped and (input_rate or input_channels or input_format):
        raise ValueError(
            "--input-rate, -channels and -format describe raw PCM: give - as the input"
        )
    if many:
        if STANDARD_STREAM in inputs or (output and not to_folder) or extras:
            raise ValueError(
                "several inputs need -o FOLDER/, and no -, --noise, --events, --plot or --report"
            )
        root = destination or utterances
        assert root
        pairs = pair_with_outputs(inputs, root, utterances)
        work = [
            (
                source,
                destination and target,
                utterances and utterances / target.relative_to(root).with_suffix(""),
            )
            for source, target in pairs
        ]
        with on_stop(), quiet_decoder(source for source, _ in pairs):
            _enhance_many(work, settings, jobs, force)
        return

    if destination and to_folder:
        [(_, destination)] = pair_with_outputs([Path("input")] if piped else inputs, destination)
    if STANDARD_STREAM in (destination, noise) and sys.stdout.isatty():
        raise ValueError("raw audio is not for the terminal: pipe it on, or give -o FILE")
    if piped and sys.stdin.isatty():
        raise ValueError("- reads audio from a pipe, and there is none: give a file instead")
    _admit(OutputGuard(inputs, force), [destination, *extras], utterances)

    from robaudio.files.bundles import unbundled
    from robaudio.files.reading import RAW_FORMATS, Layout, open_audio, open_pipe

    with on_stop(), contextlib.ExitStack() as stack:
        if not piped:
            recording = stack.enter_context(open_audio(stack.enter_context(unbundled(inputs[0]))))
        else:
            profile = settings.profile
            insisted = profile.sample_format if profile else None
            raw = Layout(
                input_rate or (profile and profile.rate) or 16000,
                input_channels or (profile.n_channels if profile else 2),
                RAW_FORMATS[input_format or _PROFILE_FORMATS[insisted]],
            )
            recording = open_pipe(sys.stdin.buffer, "standard input", raw)  # type: ignore[arg-type]

        prepare_kernels()
        from robaudio.files.enhancing import Results

        watcher = None
        if report:
            from robaudio.monitor.report import report_writer

            watcher = functools.partial(report_writer, report)
        results = Results(destination, noise, events, plot, utterances)
        _enhance_one(recording, results, settings, watcher)


def _is_folder(output: str) -> bool:
    path = Path(output)
    is_new_folder = not (path.suffix or path.exists() or is_stream(path))
    return path.is_dir() or output.endswith(os.sep) or is_new_folder


def _admit(guard: OutputGuard, files: list[Path | None], utterances: Path | None) -> None:
    for path in filter(None, files):
        guard.admit(path)
    if utterances:
        admit_folder(utterances, guard, filter(None, files))


def _enhance_one(
    recording: "Recording", results: "Results", settings: Settings, watcher: "Watcher | None"
) -> None:
    from robaudio.files.enhancing import enhance_recording

    if recording.is_pipe:
        with _until_stopped(recording) as endless:
            enhance_recording(endless, results, settings, lambda _: None, watcher)
        return
    with progress_bar() as bar:
        task = bar.add_task("enhancing", total=1 if recording.frames else None)
        enhance_recording(
            recording, results, settings, lambda share: bar.advance(task, share), watcher
        )


def _enhance_many(work: list[_Job], settings: Settings, jobs: int | None, force: bool) -> None:
    prepare_kernels()
    from concurrent.futures import CancelledError, ThreadPoolExecutor

    from robaudio.files.bundles import unbundled
    from robaudio.files.enhancing import Results, enhance_recording
    from robaudio.files.reading import open_audio
    from robaudio.frontend import FrontEnd

    FrontEnd(**settings.keywords())  # bad weights are one error, not one for each file
    guard, bar = OutputGuard((source for source, _, _ in work), force), progress_bar()
    task, stopping = bar.add_task(f"enhancing {len(work)} files", total=len(work)), False

    def succeeds(job: _Job) -> bool:
        (source, target, utterances), left = job, 1.0

        def advance(share: float) -> None:
            nonlocal left
            if stopping:
                raise CancelledError
            left -= share
            bar.advance(task, share)

        with about(source):
            try:
                _admit(guard, [target], utterances)
                with unbundled(source) as path, open_audio(path) as recording:
                    enhance_recording(
                        recording, Results(target, utterances=utterances), settings, advance
                    )
            except (ValueError, OSError, MemoryError) as error:
                say(describe(error))
                return False
            finally:
                bar.advance(task, left)
        return True

    # Threads are enough: the kernels and the decoders release the GIL.
    with bar, ThreadPoolExecutor(jobs or usable_cores()) as pool:
        try:
            failures = list(pool.map(succeeds, work)).count(False)
        finally:
            stopping = True
            pool.shutdown(cancel_futures=True)
    if failures:
        raise ValueError(f"{failures} of {len(work)} files failed; the others are done")


@contextlib.contextmanager
def _until_stopped(recording: "Recording") -> Iterator["Recording"]:
    """A pipe from a microphone has no other end than Ctrl-C, so that must keep the results."""
    waiting = stopped = False

    def stop(*_: object) -> None:
        nonlocal stopped
        impatient, stopped = stopped, True
        if waiting or impatient:
            raise KeyboardInterrupt

    def blocks() -> Iterator[Any]:
        nonlocal waiting
        while not stopped:
            try:
                waiting = True
                block = next(recording.blocks)
                waiting = False
            except (StopIteration, KeyboardInterrupt):
                break
            yield block
        waiting = False

    with on_stop(stop):
        yield dataclasses.replace(recording, blocks=blocks())
