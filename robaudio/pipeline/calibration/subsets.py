"""How the microphones that work are put in order, worked out beforehand for every set of them."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from robaudio.compiled.structs import Struct, array
from robaudio.core.geometry import MOST_MICROPHONES, SPACING_RANGE, Microphones, in_a_line


class Subsets(Struct):
    """Indexed by a bit for each lane that works."""

    order: NDArray[np.uint8] = array(1 << MOST_MICROPHONES, MOST_MICROPHONES)  # the pair first
    in_a_line: NDArray[np.uint8] = array(1 << MOST_MICROPHONES)


def configure_subsets(subsets: Subsets, microphones: Microphones) -> None:
    count, places = len(microphones.channels), [complex(*xy) for xy in microphones.positions]

    def oddness(pair: tuple[int, int]) -> float:
        """The best stand-in has about the pair's spacing, and keeps its first microphone."""
        gap = max(abs(places[pair[1]] - places[pair[0]]), SPACING_RANGE[0] / 100)
        return abs(math.log(gap / microphones.spacing)) + 0.01 * sum(pair) + 0.3 * (pair[0] > 0)

    pairs = list(itertools.combinations(range(count), 2))
    if microphones.placed:
        pairs.sort(key=oddness)
    for used in range(1, 1 << count):
        lanes, straight = [m for m in range(count) if used >> m & 1], True
        pair = next(((a, b) for a, b in pairs if used >> a & used >> b & 1), ())
        if pair and microphones.placed:
            axis = places[pair[1]] - places[pair[0]] or 1
            turned = [places[m] * abs(axis) / axis for m in lanes]
            straight = in_a_line([(z.real, z.imag) for z in turned])
            # A line hears half of the circle: let that be the half nearer to the robot's ahead.
            facing = math.radians(microphones.mounting) * (not microphones.in_a_line)
            if straight and (axis * complex(math.cos(facing), -math.sin(facing))).real < 0:
                pair = pair[::-1]
        subsets.order[used, : len(lanes)] = [*pair, *(m for m in lanes if m not in pair)]
        subsets.in_a_line[used] = straight
