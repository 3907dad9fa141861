"""The learned suppressor's inference; `training.model` is the same network in torch.

    bands ─ encode ─ mix with neighbours ─┬─ squeeze ─ wide GRU ─ spread ─┐
                                          ├─────────────────────────── band GRU ─ decode ─ filter
                                          └──────────────────────────────────────┘

The wide GRU sees the whole spectrum; the band GRU runs once for each band, with shared weights.
"""

from robaudio.compiled.arithmetic import scaled, sigmoid, tanh
from robaudio.compiled.dense import add_product, add_vector_product
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.memory import copy_struct
from robaudio.compiled.structs import Bytes, Complexes, Floats, Shorts, Struct, array
from robaudio.core.constants import BINS
from robaudio.pipeline.beams.mvdr import AIMED, LEARNT
from robaudio.pipeline.beams.stage import Beams
from robaudio.pipeline.suppression.features import (
    BAND_CELLS,
    BAND_INPUTS,
    BANDS,
    CELL_OF_BIN,
    CELLS,
)

WIDTH = 48  # channels of a band
NARROW = 16  # channels of a band on the way to and from the wide GRU
WIDE = 128
FILTER_TERMS = 7  # see `apply_filter`
BAND_OUTPUTS = 32  # FILTER_TERMS·BAND_CELLS, rounded up to a tile


class Weights(Struct):
    """Matrices are (inputs, outputs). GRU gates are in torch's order: reset, update, new.

    Those of bytes are held `tiled`.
    """

    encode: Floats = array(BAND_INPUTS, WIDTH)
    encode_bias: Floats = array(BANDS, WIDTH)
    from_below: Floats = array(WIDTH, WIDTH)
    from_here: Floats = array(WIDTH, WIDTH)
    from_above: Floats = array(WIDTH, WIDTH)
    mix_bias: Floats = array(WIDTH)
    squeeze: Floats = array(WIDTH, NARROW)
    gather: Bytes = array(BANDS * NARROW, WIDE)
    gather_bias: Floats = array(WIDE)
    wide_input: Bytes = array(WIDE, 3 * WIDE)
    wide_input_bias: Floats = array(3 * WIDE)
    wide_state: Bytes = array(WIDE, 3 * WIDE)
    wide_state_bias: Floats = array(3 * WIDE)
    spread: Bytes = array(WIDE, BANDS * NARROW)
    spread_bias: Floats = array(BANDS * NARROW)
    widen: Floats = array(NARROW, WIDTH)
    band_input: Floats = array(WIDTH, 3 * WIDTH)
    band_input_bias: Floats = array(3 * WIDTH)
    band_state: Floats = array(WIDTH, 3 * WIDTH)
    band_state_bias: Floats = array(3 * WIDTH)
    decode_state: Floats = array(WIDTH, WIDTH)
    decode_skip: Floats = array(WIDTH, WIDTH)
    decode_bias: Floats = array(BANDS, WIDTH)
    output: Floats = array(WIDTH, BAND_OUTPUTS)
    output_bias: Floats = array(BAND_OUTPUTS)
    activity: Floats = array(WIDE)
    activity_bias: Floats = array(1)


class Steps(Struct):
    """The unit of each row of the 8-bit weights."""

    gather: Floats = array(BANDS * NARROW)
    wide_input: Floats = array(WIDE)
    wide_state: Floats = array(WIDE)
    spread: Floats = array(WIDE)


class Memory(Struct):
    wide: Floats = array(WIDE)
    bands: Floats = array(BANDS, WIDTH)


class NetworkState(Struct):
    """What one slot's network remembers, and its latest verdict."""

    memory: Memory
    probability: float
    filter: Floats = array(FILTER_TERMS, CELLS)


class Network(Struct):
    """The weights, and room for one frame's work; all slots share them."""

    weights: Weights
    steps: Steps
    passing: Memory  # of a frame that is not to be remembered
    encoded: Floats = array(BANDS + 2, WIDTH)  # between two bands of zeros
    mixed: Floats = array(BANDS, WIDTH)
    narrow: Floats = array(BANDS, NARROW)
    flat: Floats = array(BANDS * NARROW)
    rounded: Shorts = array(BANDS * NARROW)
    gathered: Floats = array(WIDE)
    wide_gates: Floats = array(2, 3 * WIDE)  # from the input, and from the state
    band_gates: Floats = array(2, BANDS, 3 * WIDTH)
    decoded: Floats = array(BANDS, WIDTH)
    outputs: Floats = array(BANDS, BAND_OUTPUTS)


@inline
def _copy(source: Floats, target: Floats) -> None:
    for n in range(len(target)):
        target[n] = source[n]


@inline
def _rectify(values: Floats) -> None:
    for n in range(len(values)):
        values[n] = values[n] if values[n] > 0.0 else 0.0


@inline
def _gru(from_input: Floats, from_state: Floats, state: Floats) -> None:
    size = len(state)
    for n in range(size):
        reset = sigmoid(from_input[n] + from_state[n])
        update = sigmoid(from_input[size + n] + from_state[size + n])
        new = tanh(from_input[2 * size + n] + reset * from_state[2 * size + n])
        state[n] = new + update * (state[n] - new)


@kernel
def _encode(network: Network, inputs: Floats) -> None:
    weights, encoded, mixed = network.weights, network.encoded[1 : BANDS + 1], network.mixed
    for band in range(BANDS):
        _copy(weights.encode_bias[band], encoded[band])
        _copy(weights.mix_bias[:], mixed[band])
    add_product(inputs, weights.encode, encoded)
    for band in range(BANDS):
        _rectify(encoded[band])
    add_product(network.encoded[:BANDS], weights.from_below, mixed[:])
    add_product(encoded, weights.from_here, mixed[:])
    add_product(network.encoded[2:], weights.from_above, mixed[:])
    for band in range(BANDS):
        for n in range(WIDTH):
            mixed[band, n] = max(mixed[band, n], 0.0) + encoded[band, n]


@kernel
def _run_wide(network: Network, state: Floats) -> float:
    weights, steps, gates = network.weights, network.steps, network.wide_gates
    room = network.rounded[:]
    for band in range(BANDS):
        for n in range(NARROW):
            network.narrow[band, n] = 0.0
    add_product(network.mixed[:], weights.squeeze, network.narrow[:])
    for band in range(BANDS):
        for n in range(NARROW):
            network.flat[band * NARROW + n] = network.narrow[band, n]
    _copy(weights.gather_bias[:], network.gathered[:])
    add_vector_product(network.flat[:], weights.gather, steps.gather, room, network.gathered[:])
    _rectify(network.gathered[:])
    _copy(weights.wide_input_bias[:], gates[0])
    _copy(weights.wide_state_bias[:], gates[1])
    add_vector_product(network.gathered[:], weights.wide_input, steps.wide_input, room, gates[0])
    add_vector_product(state, weights.wide_state, steps.wide_state, room, gates[1])
    _gru(gates[0], gates[1], state)
    _copy(weights.spread_bias[:], network.flat[:])
    add_vector_product(state, weights.spread, steps.spread, room, network.flat[:])
    for band in range(BANDS):
        for n in range(NARROW):
            network.narrow[band, n] = network.flat[band * NARROW + n]
    add_product(network.narrow[:], weights.widen, network.mixed[:])
    activity = weights.activity_bias[0]
    for n in range(WIDE):
        activity += weights.activity[n] * state[n]
    return sigmoid(activity)


@kernel
def _run_bands(network: Network, state: Floats) -> None:
    weights, gates, decoded = network.weights, network.band_gates, network.decoded
    for band in range(BANDS):
        _copy(weights.band_input_bias[:], gates[0, band])
        _copy(weights.band_state_bias[:], gates[1, band])
        _copy(weights.decode_bias[band], decoded[band])
        _copy(weights.output_bias[:], network.outputs[band])
    add_product(network.mixed[:], weights.band_input, gates[0])
    add_product(state, weights.band_state, gates[1])
    for band in range(BANDS):
        _gru(gates[0, band], gates[1, band], state[band])
    add_product(state, weights.decode_state, decoded[:])
    add_product(network.mixed[:], weights.decode_skip, decoded[:])
    for band in range(BANDS):
        _rectify(decoded[band])
    add_product(decoded[:], weights.output, network.outputs[:])


@kernel
def infer(network: Network, state: NetworkState, inputs: Floats, tick: bool) -> None:
    """Fill the state's `filter` and `probability` of speech from one frame's inputs.

    The network was trained on a frame every 16 ms, so it remembers only those of a `tick`.
    """
    memory = state.memory if tick else network.passing
    if not tick:
        copy_struct(state.memory, memory)
    _encode(network, inputs)
    state.probability = _run_wide(network, memory.wide[:])
    _run_bands(network, memory.bands[:])
    terms = state.filter
    for term in range(FILTER_TERMS):
        for band in range(BANDS):
            for c in range(BAND_CELLS):
                terms[term, BAND_CELLS * band + c] = network.outputs[band, BAND_CELLS * term + c]
    for c in range(CELLS):
        terms[0, c] = sigmoid(terms[0, c])


@kernel
def apply_filter(terms: Floats, beams: Beams, speech: Complexes) -> None:
    """speech = gain·(beam − a·predicted noise − b·ICA noise + c·null + d·(aimed − beam)
    + e·(learnt − beam)). The terms are in that order, with c's real and imaginary parts."""
    pair, mvdr = beams.pair, beams.mvdr.beams
    for k in range(BINS):
        c, beam = CELL_OF_BIN[k], pair.toward[k]
        noise = scaled(pair.predicted[k], terms[1, c]) + scaled(
            beams.projected_noise[k], terms[2, c]
        )
        cleaned = beam - noise + complex(terms[3, c], terms[4, c]) * pair.null[k]
        cleaned += scaled(mvdr[AIMED, k] - beam, terms[5, c]) + scaled(
            mvdr[LEARNT, k] - beam, terms[6, c]
        )
        speech[k] = scaled(cleaned, terms[0, c])
