"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    topic: str
    verdict: Literal["ok", "note", "problem"]
    message: str  # plain words; a problem comes with its remedy
