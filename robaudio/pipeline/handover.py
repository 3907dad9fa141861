"""How the hop loop and the adaptation take turns at a job, so that neither waits for the other."""

from robaudio.compiled.atomics import load_acquire, store_release
from robaudio.compiled.jit import inline
from robaudio.compiled.structs import Struct

IDLE, POSTED, SOLVED = range(3)  # the adaptation owns the job while it is POSTED


class Handover(Struct):
    state: int


@inline
def state_of(handover: Handover) -> int:
    return load_acquire(handover, "state")


@inline
def hand_over(handover: Handover, state: int) -> None:
    store_release(handover, "state", state)
