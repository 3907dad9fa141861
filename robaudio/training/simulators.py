"""Simulate examples and validate on every core.

The workers are forked, so that they share the corpus; where that is unsafe they are threads.
"""

import math
import mmap
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robaudio.compiled.structs import Floats
from robaudio.training.corpus import Corpus
from robaudio.training.examples import EXAMPLE_SHAPE, MOST_EXAMPLES, Tuning, random_examples, split
from robaudio.training.loss import losses
from robaudio.training.model import Model

_VALIDATION_SEED = 1 << 40
_VALIDATION_FRAMES = 96  # the loss depends on how long a stretch it is given


@dataclass(frozen=True)
class _Material:
    training: Corpus
    validation: Corpus
    tuning: Tuning | None
    weights: Mapping[str, Floats]  # this and the next are in shared memory
    trays: Tensor  # (jobs, MOST_EXAMPLES, *EXAMPLE_SHAPE)


_worker = threading.local()


def _shared(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype).reshape(shape)


def _start_worker(material: _Material) -> None:
    _worker.material = material
    torch.set_flush_denormal(True)
    if parent := multiprocessing.parent_process():
        torch.set_num_threads(1)
        os.nice(5)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    os._exit(1)


def _simulate(seed: int, tray: int) -> int:
    material, rng = _worker.material, np.random.default_rng(seed)
    examples = random_examples(rng, material.training, material.weights, material.tuning)
    for place, example in zip(material.trays[tray], examples, strict=False):
        place.copy_(torch.from_numpy(example))  # to half precision, much faster than NumPy
    return len(examples)


@torch.no_grad()
def _validate(index: int) -> list[dict[str, float]]:
    material, rng = _worker.material, np.random.default_rng(_VALIDATION_SEED + index)
    model, scores = Model(), []
    model.load(material.weights)
    for example in random_examples(rng, material.validation, material.weights, material.tuning):
        inputs, spectra, labels = split(torch.from_numpy(example)[:, None])
        terms, logits, _ = model(inputs, model.initial_state(1))
        stretches = (
            torch.cat(each.split(_VALIDATION_FRAMES), 1)
            for each in (terms, logits, spectra, labels)
        )
        scores.append({name: part.item() for name, part in losses(*stretches).items()})
    return scores


class Simulators:
    def __init__(
        self,
        rng: np.random.Generator,
        corpora: tuple[Corpus, Corpus],
        weights: Mapping[str, Floats],
        tuning: Tuning | None,
        n_workers: int,
    ) -> None:
        self._rng = rng
        self._weights = {name: _shared(each.shape, np.float32) for name, each in weights.items()}
        self.use(weights)
        n_trays = 2 * n_workers
        self._trays = torch.from_numpy(_shared((n_trays, MOST_EXAMPLES, *EXAMPLE_SHAPE), np.half))
        material = _Material(*corpora, tuning, self._weights, self._trays)
        random_examples(rng, corpora[0], weights, tuning)  # compile once, not in every worker
        self._workers: futures.Executor = (
            futures.ProcessPoolExecutor(
                n_workers, multiprocessing.get_context("fork"), _start_worker, (material,)
            )
            if sys.platform == "linux"
            else futures.ThreadPoolExecutor(n_workers, "simulator", _start_worker, (material,))
        )
        self._jobs: dict[futures.Future[int], int] = {}
        for tray in range(n_trays):
            self._order(tray)

    def use(self, weights: Mapping[str, Floats]) -> None:
        """Let the chains that start from now on run these weights."""
        for name, shared in self._weights.items():
            shared[...] = weights[name]

    def finished(self, wait: bool) -> Iterator[Tensor]:
        """The examples that are ready. Copy each before taking the next."""
        for job in futures.wait(self._jobs, None if wait else 0, futures.FIRST_COMPLETED).done:
            tray = self._jobs.pop(job)
            yield from self._trays[tray, : job.result()]
            self._order(tray)

    def validate(self, n_runs: int) -> dict[str, float]:
        """Mean losses on the same held-out scenes each time."""
        rows = [row for rows in self._workers.map(_validate, range(n_runs)) for row in rows]
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)

    def _order(self, tray: int) -> None:
        seed = int(self._rng.integers(_VALIDATION_SEED))
        self._jobs[self._workers.submit(_simulate, seed, tray)] = tray
