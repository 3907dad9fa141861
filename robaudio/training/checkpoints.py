"""The file from which an interrupted run resumes: a torch file of tensors and plain values."""

import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from robaudio.files.outputs import staged
from robaudio.pipeline.suppression.features import BAND_CELLS, FEATURE_VERSION
from robaudio.simulation import pair
from robaudio.training.learner import Learner

CHECKPOINT_VERSION = 2
_OUTPUTS_OF_VERSION_1 = 5 * BAND_CELLS  # its further ones were padding, and never trained

Fields = dict[str, Any]


def checkpoint_path(output: Path) -> Path:
    return output.with_name(output.name + ".checkpoint")


def save_checkpoint(path: Path, plan: Fields, progress: Fields, learner: Learner) -> None:
    saved = {**_identity(plan), "progress": progress, "learner": learner.state_dict()}
    with staged(path) as partial, partial.open("wb") as file:
        torch.save(saved, file)


def resume(path: Path, plan: Fields, learner: Learner) -> Fields:
    """Fill a new learner, and return the progress. Raises ValueError for another plan's file."""
    try:
        saved = torch.load(path, "cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise ValueError(f"the checkpoint {path} is damaged: delete it to start anew") from error
    if saved.get("version") == 1:
        saved = _from_version_1(saved, learner)
    if any(saved.get(key) != value for key, value in _identity(plan).items()):
        raise ValueError(
            f"{path} is from a run with other options or another version: "
            "repeat those options to resume it, or delete it"
        )
    learner.load_state_dict(saved["learner"])
    return saved["progress"]


def _identity(plan: Fields) -> Fields:
    return {"version": CHECKPOINT_VERSION, "features": FEATURE_VERSION, "plan": plan}


def _from_version_1(saved: Fields, learner: Learner) -> Fields:
    """It had fewer inputs and outputs. The new ones start at zero, so it computes as before."""
    old: dict[str, Tensor] = {"optimiser.count": torch.tensor(saved["progress"]["steps"])}
    for part in "model", "averaged":
        for name, values in saved[part].items():
            trained = _OUTPUTS_OF_VERSION_1 if name.startswith("output.") else None
            old[f"{part}.{name}"] = values[:trained]
    for index, moments in saved["optimiser"]["state"].items():
        sides = {
            f"{k}{side}": v for k in ("bases", "covariances") for side, v in moments[k].items()
        }
        for name, values in {"mean": moments["mean"], "square": moments["square"], **sides}.items():
            old[f"optimiser.moments.{index}.{name}"] = values
    grown = {}
    for name, new in learner.state_dict().items():
        grown[name] = new.cpu().clone() if "bases" in name else torch.zeros_like(new, device="cpu")
        grown[name][tuple(map(slice, old[name].shape))] = old[name]
    plan = dict(saved["plan"])
    spacing, tunes = plan.pop("spacing"), plan["start_from"] is not None
    plan["robot"] = pair(spacing) if tunes else None
    progress = {**saved["progress"], "best_loss": float("inf")}  # the scenes have changed
    return {**_identity(plan), "progress": progress, "learner": grown}
