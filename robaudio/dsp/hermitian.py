"""Small Hermitian systems, for a group of eight frequency bins at once.

A matrix is its lower triangle, row by row, and each entry a complex vector (see
`compiled.complex_vectors`). A Cholesky factor holds the reciprocals of its diagonal.
"""

from typing import Any

from robaudio.compiled.complex_vectors import complex_of, conj, get, put, squared
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Floats
from robaudio.compiled.vectors import LANES, at_least, root, spread
from robaudio.core.constants import BINS
from robaudio.core.geometry import MOST_MICROPHONES

GROUPS = BINS // LANES
MOST_ENTRIES = MOST_MICROPHONES * (MOST_MICROPHONES + 1) // 2


@inline
def entry(row: int, column: int) -> int:
    return (row * (row + 1) >> 1) + column


@inline
def mean_diagonal(matrix: Floats, size: int) -> Any:
    trace = spread(0.0)
    for i in range(size):
        trace += get(matrix, entry(i, i)).real
    return trace / spread(size)


@kernel
def factorise(matrix: Floats, size: int, loading: float) -> None:
    """In place: L with L Lᴴ = matrix + loading·I. No pivot falls below half of `loading`."""
    for i in range(size):
        for j in range(i + 1):
            rest, upper, lower = get(matrix, entry(i, j)), entry(j, 0), entry(i, 0)
            for p in range(j):
                rest -= get(matrix, lower + p) * conj(get(matrix, upper + p))
            if i == j:
                rest = complex_of(1.0 / root(at_least(rest.real + loading, 0.5 * loading)), 0.0)
            else:
                rest *= get(matrix, upper + j).real
            put(matrix, lower + j, rest)


@inline
def whiten(factor: Floats, size: int, vector: Floats) -> Any:
    """In place: L⁻¹ vector. Returns its squared norm."""
    norm = spread(1e-30)
    for i in range(size):
        rest, row = get(vector, i), entry(i, 0)
        for p in range(i):
            rest -= get(factor, row + p) * get(vector, p)
        rest *= get(factor, row + i).real
        put(vector, i, rest)
        norm += squared(rest)
    return norm


@inline
def solve(factor: Floats, size: int, vector: Floats) -> Any:
    """In place: (L Lᴴ)⁻¹ vector. Returns vectorᴴ (L Lᴴ)⁻¹ vector."""
    norm = whiten(factor, size, vector)
    for i in range(size - 1, -1, -1):
        rest = get(vector, i)
        for p in range(i + 1, size):
            rest -= conj(get(factor, entry(p, i))) * get(vector, p)
        put(vector, i, rest * get(factor, entry(i, i)).real)
    return norm
