"""The training loop: schedule, validation, checkpoints."""

import copy
import dataclasses
import math
import pickle
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from robaudio.core.settings import DEFAULT_SPACING
from robaudio.files.outputs import staged
from robaudio.pipeline.suppression.features import BANDS, FEATURE_VERSION
from robaudio.pipeline.suppression.weights import load_weights, save_weights
from robaudio.training.batches import FRAMES, Batch, Replay, cut
from robaudio.training.corpus import Corpus
from robaudio.training.examples import Example, Tuning, random_example
from robaudio.training.loss import losses
from robaudio.training.model import Model, State
from robaudio.training.optimiser import Soap

CHECKPOINT_VERSION = 1
_PEAK_RATE, _TUNING_RATE = 3e-3, 3e-4
_WARM_UP_STEPS = 100
_WEIGHT_DECAY = 0.02
_AVERAGED_STEPS = 300
_LONGEST_STEP = 20.0  # seconds; a suspended machine does not use up the training time
_VALIDATION_INTERVAL = 300.0  # seconds
_VALIDATION_SEED = 1 << 40


@dataclass(frozen=True)
class Plan:
    """What a run is; a checkpoint resumes only the same plan."""

    minutes: float
    start_from: str | None = None
    spacing: float = DEFAULT_SPACING  # of the robot that `start_from` is tuned to
    uses_ica: bool = True
    seed: int = 0


@dataclass
class Progress:
    steps: int = 0
    seconds: float = 0.0
    best_loss: float = math.inf


class Trainer:
    """Keeps the weights with the lowest validation loss in `output`, and a checkpoint beside it."""

    def __init__(self, plan: Plan, output: Path) -> None:
        self.plan, self.output, self.progress = plan, output, Progress()
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(plan.seed)
        self.model = Model(plan.uses_ica).to(self.device)
        self._tuning = None
        if plan.start_from:
            self._tuning = Tuning(plan.spacing, load_weights(plan.start_from))
            self.model.load(self._tuning.original)
        self.averaged = copy.deepcopy(self.model)
        self.optimiser = Soap(self.model.parameters())
        if checkpoint_path(output).exists():
            self._resume()

    def run(self, training: Corpus, validation: Corpus) -> Iterator[dict[str, float] | None]:
        """Train until the time is up. Yields after every step: the losses if it validated."""
        rng = np.random.default_rng([self.plan.seed, self.progress.steps])
        replay = Replay(rng, lambda: self._simulate(rng, training), self.device)
        state, progress, duration = None, self.progress, 60 * self.plan.minutes
        interval = min(_VALIDATION_INTERVAL, max(duration / 4, 30))
        validated_at = progress.seconds
        while progress.seconds < duration:
            started = time.monotonic()
            state = self._step(replay.next_batch(), state)
            progress.steps += 1
            progress.seconds += min(time.monotonic() - started, _LONGEST_STEP)
            if progress.seconds < min(validated_at + interval, duration):
                yield None
                continue
            validated_at = progress.seconds
            scores = self._validate(validation)
            self._save(scores["total"])
            yield scores
        checkpoint_path(self.output).unlink(missing_ok=True)

    def _simulate(self, rng: np.random.Generator, corpus: Corpus) -> Example:
        return random_example(rng, corpus, self.averaged.export(), self._tuning)

    def _step(self, batch: Batch, state: State | None) -> State:
        scores, state = _evaluate(self.model, batch, state)
        self.optimiser.zero_grad()
        scores["total"].backward()
        if not torch.nn.utils.clip_grad_norm_(self.model.parameters(), 3.0).isfinite():
            return self.model.initial_state(len(batch.continues))

        steps, tuning = self.progress.steps, bool(self.plan.start_from)
        left = 1 - self.progress.seconds / (60 * self.plan.minutes)
        rate = (_TUNING_RATE if tuning else _PEAK_RATE) * min(
            (steps + 1) / _WARM_UP_STEPS, 1.25 * left, 1
        )
        self.optimiser.update(rate)
        self.model.constrain()
        with torch.no_grad():
            pairs = zip(self.model.parameters(), self.averaged.parameters(), strict=True)
            for weight, average in pairs:
                weight.mul_(1 - rate * _WEIGHT_DECAY)
                average.lerp_(weight, max(1 / _AVERAGED_STEPS, 10 / (10 + steps)))
        return state

    @torch.no_grad()
    def _validate(self, corpus: Corpus) -> dict[str, float]:
        """Mean losses on the same held-out scenes each time, with the averaged weights."""
        rng, rows = np.random.default_rng(_VALIDATION_SEED), []
        examples = [
            self._simulate(rng, corpus) for _ in range(int(np.clip(8 * self.plan.minutes, 2, 96)))
        ]
        state = None
        for at in range(0, min(map(len, examples)) - FRAMES + 1, FRAMES):
            batch = cut([(example, at) for example in examples], self.device)
            scores, state = _evaluate(self.averaged, batch, state)
            rows.append(scores)
        return {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}

    def _save(self, loss: float) -> None:
        if loss < self.progress.best_loss:
            self.progress.best_loss = loss
            with staged(self.output) as path:
                save_weights(path, self.averaged.export())
        saved = {
            **self._identity(),
            "progress": dataclasses.asdict(self.progress),
            **{part: getattr(self, part).state_dict() for part in _PARTS},
        }
        with staged(checkpoint_path(self.output)) as path, path.open("wb") as file:
            torch.save(saved, file)

    def _identity(self) -> dict[str, object]:
        plan = dataclasses.asdict(self.plan)
        return {"version": CHECKPOINT_VERSION, "features": FEATURE_VERSION, "plan": plan}

    def _resume(self) -> None:
        path = checkpoint_path(self.output)
        try:
            saved = torch.load(path, self.device, weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise ValueError(
                f"the checkpoint {path} is damaged: delete it to start anew"
            ) from error
        if any(saved.get(key) != value for key, value in self._identity().items()):
            raise ValueError(
                f"{path} is from a run with other options or another version: "
                "repeat those options to resume it, or delete it"
            )
        self.progress = Progress(**saved["progress"])
        for part in _PARTS:
            getattr(self, part).load_state_dict(saved[part])


_PARTS = "model", "averaged", "optimiser"


def checkpoint_path(output: Path) -> Path:
    return output.with_name(output.name + ".checkpoint")


def _evaluate(
    model: Model, batch: Batch, state: State | None
) -> tuple[dict[str, torch.Tensor], State]:
    wide, bands = state or model.initial_state(len(batch.continues))
    kept = batch.continues[:, None]
    state = wide * kept, bands * kept.repeat_interleave(BANDS, dim=0)
    terms, logits, (wide, bands) = model(batch.inputs, state)
    return losses(terms, logits, batch.spectra, batch.activity), (wide.detach(), bands.detach())
