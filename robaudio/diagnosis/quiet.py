"""Running the chain for its verdicts, which the caller then tells in its own words."""

import logging

import numpy as np

from robaudio.core.chunks import Chunk
from robaudio.frontend import FrontEnd


def process_quietly(front: FrontEnd, audio: np.ndarray) -> Chunk:
    """Its notices would repeat the findings, or advise running the command that is running."""
    log = logging.getLogger("robaudio")
    was_disabled, log.disabled = log.disabled, True
    try:
        return front.process(audio)
    finally:
        log.disabled = was_disabled
