"""The training loop: schedule, validation, and what is kept."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from robaudio.core.geometry import Position
from robaudio.files.outputs import staged
from robaudio.pipeline.suppression.weights import load_weights, save_weights
from robaudio.training.batches import Replay
from robaudio.training.checkpoints import checkpoint_path, resume, save_checkpoint
from robaudio.training.corpus import Corpus
from robaudio.training.examples import Tuning
from robaudio.training.learner import Learner
from robaudio.training.model import Model
from robaudio.training.simulators import Simulators

_NEW_RATE, _TUNING_RATE = 3e-3, 3e-4
_FURTHER_RATES = {"cpu": 1e-4, "cuda": 2e-3}  # a CPU's batches are small, and its steps few
_WARM_UP_STEPS = 100
_LONGEST_STEP = 20.0  # seconds; a suspended machine does not use up the training time
_VALIDATION_INTERVAL = 300.0  # seconds
_SHARING_STEPS = 50  # between new weights for the simulators


@dataclass(frozen=True)
class Plan:
    """What a run is; a checkpoint resumes only the same plan."""

    minutes: float
    start_from: str | None = None
    robot: tuple[Position, ...] | None = None  # the microphones that `start_from` is tuned to
    uses_ica: bool = True
    seed: int = 0


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0
    best_loss: float = math.inf
    examples: int = 0


class Trainer:
    """Keeps the weights with the lowest validation loss in `output`, and a checkpoint beside it."""

    def __init__(self, plan: Plan, output: Path) -> None:
        self.plan, self.output, self.progress = plan, output, Progress()
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(plan.seed)
        model, self._original = Model(plan.uses_ica), load_weights(plan.start_from)
        if plan.start_from:
            model.load(self._original)
        self.learner = Learner(model.to(self.device))
        if checkpoint_path(output).exists():
            self.progress = Progress(**resume(checkpoint_path(output), asdict(plan), self.learner))

    def run(
        self, corpora: tuple[Corpus, Corpus], n_workers: int
    ) -> Iterator[dict[str, float] | None]:
        """Train until the time is up. Yields after every step: the losses if it validated."""
        plan, progress, duration = self.plan, self.progress, 60 * self.plan.minutes
        rng = np.random.default_rng([plan.seed, progress.steps])
        tuning = Tuning(plan.robot, self._original) if plan.robot else None
        interval = min(_VALIDATION_INTERVAL, max(duration / 4, 30))
        validated_at, earlier_examples = progress.seconds, progress.examples
        simulators = Simulators(rng, corpora, self.weights(), tuning, n_workers)
        with contextlib.closing(simulators):
            replay, stepped_at = Replay(rng, simulators, self.device), time.monotonic()
            while progress.seconds < duration:
                self.learner.learn(replay.next_batch(), self._rate(), progress.steps)
                before, stepped_at = stepped_at, time.monotonic()
                progress.seconds += min(stepped_at - before, _LONGEST_STEP)
                progress.steps, progress.examples = (
                    progress.steps + 1,
                    earlier_examples + replay.made,
                )
                validates = progress.seconds >= min(validated_at + interval, duration)
                if validates or progress.steps % _SHARING_STEPS == 0:
                    simulators.use(self.weights())
                if not validates:
                    yield None
                    continue
                validated_at = progress.seconds
                scores = simulators.validate(int(np.clip(4 * plan.minutes, 2, 128)))
                self.save(scores["total"])
                yield scores
        checkpoint_path(self.output).unlink(missing_ok=True)

    def weights(self) -> dict[str, np.ndarray]:
        """The averaged network, with the starting weights' threshold for the start of speech."""
        return {**self._original, **self.learner.averaged.export()}

    def save(self, loss: float) -> None:
        if loss < self.progress.best_loss:
            self.progress.best_loss = loss
            with staged(self.output) as path:
                save_weights(path, self.weights())
        path = checkpoint_path(self.output)
        save_checkpoint(path, asdict(self.plan), asdict(self.progress), self.learner)

    def _rate(self) -> float:
        plan, progress = self.plan, self.progress
        peak = _FURTHER_RATES[self.device.type] if plan.start_from else _NEW_RATE
        peak = _TUNING_RATE if plan.robot else peak
        left = 1 - progress.seconds / (60 * plan.minutes)
        return peak * min((progress.steps + 1) / _WARM_UP_STEPS, 1.25 * left, 1)
