"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each matrix's gradient covariances.

A network this small can afford the rotations, and needs far fewer steps with them.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99
_LARGEST_ROTATED = 256  # a longer side costs more to rotate than it saves
_REFRESH_STEPS = 20


def _rotate(matrix: Tensor, bases: dict[int, Tensor], back: bool = False) -> Tensor:
    if 0 in bases:
        matrix = (bases[0] if back else bases[0].T) @ matrix
    if 1 in bases:
        matrix = matrix @ (bases[1].T if back else bases[1])
    return matrix


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {})

    @torch.no_grad()
    def update(self, learning_rate: float) -> None:
        for parameter in self.param_groups[0]["params"]:
            gradient = parameter.grad.reshape(len(parameter), -1)
            direction = _direction(self.state[parameter], gradient)
            parameter -= learning_rate * direction.view(parameter.shape)


def _direction(state: dict[str, Any], gradient: Tensor) -> Tensor:
    if not state:
        sides = [
            s for s in (0, 1) if min(gradient.shape) > 1 and gradient.shape[s] <= _LARGEST_ROTATED
        ]
        state.update(count=0, mean=0 * gradient, square=0 * gradient, bases={})
        state["covariances"] = {
            side: gradient.new_zeros(2 * [gradient.shape[side]]) for side in sides
        }
    count = state["count"] = state["count"] + 1
    bases = state["bases"]
    state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    state["square"].lerp_(_rotate(gradient, bases).square(), 1 - _MEMORY)
    size = (state["square"] / (1 - _MEMORY**count)).sqrt() + 1e-9
    direction = _rotate(_rotate(state["mean"], bases) / size, bases, back=True)

    for side, covariance in state["covariances"].items():
        rows = gradient.T if side else gradient
        covariance.lerp_(rows @ rows.T, 1 - _MEMORY)
        if count % _REFRESH_STEPS == 1:
            old = bases.get(side, torch.eye(len(rows), device=rows.device))
            bases[side] = torch.linalg.eigh(covariance.double())[1].float()
            # Carry the second moments over to the new axes.
            overlap = (old.T @ bases[side]).square()
            state["square"] = _rotate(state["square"], {side: overlap})
    return direction / (1 - _MOMENTUM**count)
