"""When the network runs with `low_latency`: every 16 ms, and in between if the sound has risen.

Its filter is held meanwhile. Running it in every hop would cost three times as much.
"""

from robaudio.compiled.arithmetic import TINY_POWER, power
from robaudio.compiled.jit import kernel
from robaudio.compiled.structs import Complexes, Floats, Struct, array
from robaudio.core.constants import BINS

_CREDIT, _MOST_CREDIT = 0.75, 8.0  # runs in between: earned in a tick, and saved at most
_RISE = 0.15  # share of the power that is worth a run; more, as the credit runs low


class Pacing(Struct):
    credit: float  # runs to spare
    judged: Floats = array(BINS)  # the beam's power when the network last ran


@kernel
def is_due(pacing: Pacing, beam: Complexes, tick: bool) -> bool:
    risen, before = 0.0, TINY_POWER
    for k in range(BINS):
        risen += max(power(beam[k]) - pacing.judged[k], 0.0)
        before += pacing.judged[k]
    if tick:
        pacing.credit = min(pacing.credit + _CREDIT, _MOST_CREDIT)
    elif pacing.credit >= 1.0 and risen * pacing.credit > _RISE * _MOST_CREDIT * before:
        pacing.credit -= 1.0
    else:
        return False
    for k in range(BINS):
        pacing.judged[k] = power(beam[k])
    return True
