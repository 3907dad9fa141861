"""`robaudio train`."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from robaudio.cli.options import Force, with_settings
from robaudio.cli.process import prepare_kernels, usable_cores
from robaudio.cli.terminal import progress_bar, say
from robaudio.core.settings import Settings


@with_settings("array", "spacing", "channels")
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
    improve: Annotated[
        str | None,
        typer.Option(metavar="default|FILE", help="Train these weights further, for any robot."),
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
    if start_from and improve:
        raise ValueError("give either --from, to tune to one robot, or --improve")
    if not (speech or start_from):
        raise ValueError("training needs clean speech: add --speech DIR, or --from default")
    if importlib.util.find_spec("torch") is None:
        raise ValueError("training needs torch: install robaudio with its `train` extra")
    prepare_kernels()
    import torch

    from robaudio.files.outputs import check_outputs
    from robaudio.simulation.demo import SHIPPED_SPEECH
    from robaudio.training.checkpoints import checkpoint_path
    from robaudio.training.corpus import audio_files, load_corpora
    from robaudio.training.setups import robot_positions
    from robaudio.training.trainer import Plan, Trainer

    torch.set_flush_denormal(True)
    speech_files, noise_files = audio_files(speech or [SHIPPED_SPEECH]), audio_files(noise)
    weights = start_from or improve
    inputs = [*speech_files, *noise_files, *([Path(weights)] if weights else [])]
    check_outputs([output], inputs, force or checkpoint_path(output).exists())
    minutes = minutes or (10 if start_from else 120)
    robot = robot_positions(settings) if start_from else None
    trainer = Trainer(Plan(minutes, weights, robot, not without_ica, seed), output)
    with progress_bar() as bar:
        reading = bar.add_task("reading", total=len(speech_files) + len(noise_files))
        chosen = settings if start_from else None
        corpora = load_corpora(speech_files, noise_files, chosen, lambda: bar.advance(reading))
        training = bar.add_task(f"training on {trainer.device}", total=60 * minutes)
        for scores in trainer.run(corpora, n_workers=max(usable_cores() - 1, 1)):
            done = trainer.progress
            bar.update(training, completed=done.seconds)
            if scores:
                losses = ", ".join(f"{name} {value:.4f}" for name, value in scores.items())
                counts = f"{done.steps} steps, {done.examples} examples"
                say(f"{done.seconds / 60:.1f} min, {counts}; validation: {losses}")
    say(f"wrote the best weights to {output}: use them with --weights")
