"""The network of `suppression.network`, in torch."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from robaudio.compiled.structs import Floats
from robaudio.pipeline.suppression.features import (
    BAND_CELLS,
    BAND_INPUTS,
    BANDS,
    CELLS,
    ICA_FEATURES,
)
from robaudio.pipeline.suppression.network import BAND_OUTPUTS, FILTER_TERMS, NARROW, WIDE, WIDTH

State = tuple[Tensor, Tensor]  # (1, batch, WIDE) and (1, batch·BANDS, WIDTH)
_ICA_TERM = 2


class Model(nn.Module):
    """Without `uses_ica` the ICA's features and noise are hidden, to measure what they add."""

    def __init__(self, uses_ica: bool = True) -> None:
        super().__init__()
        self.encode = nn.Linear(BAND_INPUTS, WIDTH, bias=False)
        self.encode_bias = nn.Parameter(0.1 * torch.randn(BANDS, WIDTH))
        self.mix = nn.Conv2d(WIDTH, WIDTH, (1, 3), padding=(0, 1))
        self.squeeze = nn.Linear(WIDTH, NARROW, bias=False)
        self.gather = nn.Linear(BANDS * NARROW, WIDE)
        self.wide = nn.GRU(WIDE, WIDE)
        self.spread = nn.Linear(WIDE, BANDS * NARROW)
        self.widen = nn.Linear(NARROW, WIDTH, bias=False)
        self.band = nn.GRU(WIDTH, WIDTH)
        self.decode_state = nn.Linear(WIDTH, WIDTH, bias=False)
        self.decode_skip = nn.Linear(WIDTH, WIDTH, bias=False)
        self.decode_bias = nn.Parameter(torch.zeros(BANDS, WIDTH))
        self.output = nn.Linear(WIDTH, BAND_OUTPUTS)
        self.activity = nn.Linear(WIDE, 1)
        self.uses_ica = uses_ica
        with torch.no_grad():
            self.output.weight *= 0.1
            self.output.bias.zero_()
            for gru in self.wide, self.band:  # memories from one frame to about a third of a second
                size = gru.hidden_size
                gru.get_parameter("bias_hh_l0")[size : 2 * size] = torch.linspace(-1, 3, size)
        self.constrain()

    @torch.no_grad()
    def constrain(self) -> None:
        """Call after each update: it keeps the weights of what is hidden at zero."""
        if not self.uses_ica:
            for feature in ICA_FEATURES:
                self.encode.weight.view(WIDTH, -1, BAND_CELLS)[:, feature].zero_()
            self.output.weight.view(-1, BAND_CELLS, WIDTH)[_ICA_TERM].zero_()
            self.output.bias.view(-1, BAND_CELLS)[_ICA_TERM].zero_()

    def initial_state(self, batch: int) -> State:
        zeros = self.encode_bias.new_zeros
        return zeros(1, batch, WIDE), zeros(1, batch * BANDS, WIDTH)

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """From inputs (frames, batch, BANDS, BAND_INPUTS): the filter (frames, batch, FILTER_TERMS,
        CELLS) with its gain still a logit, the logit of speech (frames, batch), and the state."""
        frames, batch = inputs.shape[:2]
        encoded = (self.encode(inputs) + self.encode_bias).relu_()
        padded = functional.pad(encoded, (0, 0, 1, 1))
        neighbours = torch.cat([padded[:, :, :-2], encoded, padded[:, :, 2:]], -1)
        taps = self.mix.weight[:, :, 0].transpose(1, 2).flatten(1)  # as one matrix product
        mixed = functional.linear(neighbours, taps, self.mix.bias).relu() + encoded
        gathered = self.gather(self.squeeze(mixed).flatten(2)).relu_()
        wide, wide_state = self.wide(gathered, state[0])
        mixed = mixed + self.widen(self.spread(wide).view(frames, batch, BANDS, NARROW))
        bands, band_state = self.band(mixed.flatten(1, 2), state[1])
        decoded = self.decode_state(bands.view_as(mixed)) + self.decode_skip(mixed)
        outputs = self.output((decoded + self.decode_bias).relu_())
        terms = outputs.view(frames, batch, BANDS, -1, BAND_CELLS)[:, :, :, :FILTER_TERMS]
        terms = terms.transpose(2, 3).reshape(frames, batch, FILTER_TERMS, CELLS)
        return terms, self.activity(wide)[..., 0], (wide_state, band_state)

    def _kernel_views(self) -> dict[str, Tensor]:
        """Every parameter, named and laid out as in `suppression.network.Weights`."""
        views: dict[str, Tensor] = {
            "encode_bias": self.encode_bias,
            "decode_bias": self.decode_bias,
        }
        for name, layer in self.named_children():
            if isinstance(layer, nn.Linear):
                views[name] = layer.weight.T
            if isinstance(layer, nn.GRU):
                for side, code in ("input", "ih"), ("state", "hh"):
                    views[f"{name}_{side}"] = layer.get_parameter(f"weight_{code}_l0").T
                    views[f"{name}_{side}_bias"] = layer.get_parameter(f"bias_{code}_l0")
            elif isinstance(layer.bias, Tensor):
                views[f"{name}_bias"] = layer.bias
        for tap, name in enumerate(["from_below", "from_here", "from_above"]):
            views[name] = self.mix.weight[:, :, 0, tap].T
        return {**views, "activity": self.activity.weight[0]}

    def export(self) -> dict[str, Floats]:
        return {
            name: view.detach().cpu().numpy().copy() for name, view in self._kernel_views().items()
        }

    @torch.no_grad()
    def load(self, weights: Mapping[str, Floats]) -> None:
        for name, view in self._kernel_views().items():
            view.copy_(torch.from_numpy(weights[name]))
        self.constrain()
