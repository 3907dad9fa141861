"""`robaudio train`."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from robaudio.cli.options import Force, with_settings
from robaudio.cli.process import prepare_kernels
from robaudio.cli.terminal import progress_bar, say
from robaudio.core.settings import DEFAULT_SPACING, Settings


@with_settings("spacing", "channels")
def train(
    settings: Settings,
    noise: Annotated[list[Path], typer.Option(help="A folder or file of noise; may be repeated.")],
    speech: Annotated[
        list[Path] | None,
        typer.Option(help="A folder of clean speech; may be repeated. Optional with --from."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The weights.")] = Path(
        "robaudio-weights.npz"
    ),
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="default|FILE", help="Tune these weights to one robot."),
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0.01, help="How long. Unset: 120, or 10 with --from.")
    ] = None,
    without_ica: Annotated[
        bool, typer.Option("--without-ica", help="Hide the ICA inputs, to measure their worth.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Of the first weights and the scenes.")] = 0,
    force: Force = False,
) -> None:
    """Train the learned suppressor, or tune it to a robot's own noise. Repeat it to resume."""
    if not (speech or start_from):
        raise ValueError("training anew needs clean speech: add --speech DIR, or --from default")
    if importlib.util.find_spec("torch") is None:
        raise ValueError("training needs torch: install robaudio with its `train` extra")
    prepare_kernels()
    import torch

    from robaudio.files.outputs import check_outputs
    from robaudio.simulation.demo import SHIPPED_SPEECH
    from robaudio.training.corpus import audio_files, load_corpora
    from robaudio.training.trainer import Plan, Trainer, checkpoint_path

    torch.set_flush_denormal(True)
    speech_files, noise_files = audio_files(speech or [SHIPPED_SPEECH]), audio_files(noise)
    inputs = [*speech_files, *noise_files, *([Path(start_from)] if start_from else [])]
    check_outputs([output], inputs, force or checkpoint_path(output).exists())
    minutes = minutes or (10 if start_from else 120)
    plan = Plan(minutes, start_from, settings.spacing or DEFAULT_SPACING, not without_ica, seed)
    trainer = Trainer(plan, output)
    with progress_bar() as bar:
        reading = bar.add_task("reading", total=len(speech_files) + len(noise_files))
        pair = settings if start_from else None
        corpora = load_corpora(speech_files, noise_files, pair, lambda: bar.advance(reading))
        training = bar.add_task(f"training on {trainer.device}", total=60 * minutes)
        for scores in trainer.run(*corpora):
            done = trainer.progress
            bar.update(training, completed=done.seconds)
            if scores:
                losses = ", ".join(f"{name} {value:.4f}" for name, value in scores.items())
                say(f"{done.seconds / 60:.1f} min, {done.steps} steps; validation: {losses}")
    say(f"wrote the best weights to {output}: use them with --weights")
