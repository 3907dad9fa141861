"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each matrix's gradient covariances.

A network this small can afford the rotations, and needs far fewer steps with them. All state is
in tensors that stay in place, so that `update` can be part of a CUDA graph.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

_MOMENTUM, _MEMORY = 0.95, 0.99
_LARGEST_ROTATED = 256  # a longer side costs more to rotate than it saves


def _rotate(matrix: Tensor, bases: dict[int, Tensor], back: bool = False) -> Tensor:
    if 0 in bases:
        matrix = (bases[0] if back else bases[0].T) @ matrix
    if 1 in bases:
        matrix = matrix @ (bases[1].T if back else bases[1])
    return matrix


class _Moments(nn.Module):
    """Of one parameter's gradient, as a matrix. `square` is in the rotated axes."""

    mean: Tensor
    square: Tensor

    def __init__(self, parameter: Tensor) -> None:
        super().__init__()
        zeros = torch.zeros_like(parameter).reshape(len(parameter), -1)
        self.register_buffer("mean", zeros)
        self.register_buffer("square", zeros.clone())
        shape = zeros.shape
        self._sides = [s for s in (0, 1) if min(shape) > 1 and shape[s] <= _LARGEST_ROTATED]
        for side in self._sides:
            identity = torch.eye(shape[side], device=zeros.device)
            self.register_buffer(f"bases{side}", identity)
            self.register_buffer(f"covariances{side}", 0 * identity)

    def _by_side(self, name: str) -> dict[int, Tensor]:
        return {side: self.get_buffer(f"{name}{side}") for side in self._sides}

    def direction(self, gradient: Tensor, square_share: Tensor) -> Tensor:
        bases = self._by_side("bases")
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.square.lerp_(_rotate(gradient, bases).square(), 1 - _MEMORY)
        for side, covariance in self._by_side("covariances").items():
            rows = gradient.T if side else gradient
            covariance.lerp_(rows @ rows.T, 1 - _MEMORY)
        size = (self.square / square_share).sqrt() + 1e-9
        return _rotate(_rotate(self.mean, bases) / size, bases, back=True)

    def refresh(self) -> None:
        covariances = self._by_side("covariances")
        for side, basis in self._by_side("bases").items():
            new = torch.linalg.eigh(covariances[side].double())[1].float()
            # Carry the second moments over to the new axes.
            self.square.copy_(_rotate(self.square, {side: (basis.T @ new).square()}))
            basis.copy_(new)


class Soap(nn.Module):
    count: Tensor

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float = 0.0) -> None:
        super().__init__()
        self._optimised, self._weight_decay = list(parameters), weight_decay
        self._moments = [_Moments(parameter) for parameter in self._optimised]
        self.moments = nn.ModuleList(self._moments)  # so that they are saved
        self.register_buffer("count", self._optimised[0].new_zeros(()))

    @torch.no_grad()
    def update(self, gradients: Sequence[Tensor], rate: Tensor | float) -> None:
        self.count += 1
        step_size, square_share = rate / (1 - _MOMENTUM**self.count), 1 - _MEMORY**self.count
        kept = 1 - rate * self._weight_decay
        each = zip(self._optimised, gradients, self._moments, strict=True)
        for parameter, gradient, moments in each:
            direction = moments.direction(gradient.reshape(len(parameter), -1), square_share)
            parameter.mul_(kept).sub_(step_size * direction.reshape(parameter.shape))

    @torch.no_grad()
    def refresh(self) -> None:
        """Find the eigenbases anew. It is slow, and needed only every few dozen updates."""
        for moments in self._moments:
            moments.refresh()
