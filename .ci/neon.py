"""Read the aarch64 code in a kernel cache, and fail if a hot loop does its arithmetic in scalars.

An innermost loop counts as scalar if it has arithmetic but none on vectors. LLVM adds
such a loop beside each one that it vectorises, for the remainder or for arrays that overlap, so a
function may have as many of them as it has vector loops.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from robaudio.compiled import cache

HOT = {  # the functions in which a hop spends its time, by module
    "fourier": ["_transform"],
    "resampling": ["_interpolate"],
    "directions": ["observe", "match"],
    "dereverberation": ["dereverberate", "_accumulate", "_fit"],
    "mvdr": ["form_beams"],
    "stage": ["learn_from_output"],
    "features": ["_pool", "_describe_pair", "_describe_array"],
    "dense": ["add_vector_product"],
    "network": ["_encode", "_run_wide", "_run_bands"],
    "subtraction": ["subtract_again"],
    "ica": ["remember", "_weigh_frames"],
    "blocks": ["add_filtered"],
    "path": ["_correct", "_update_variances", "weigh"],
}
ARITHMETIC = re.compile(r"(f(add|sub|mul|div|mla|mls|n?madd|n?msub|nmul|sqrt)|smull2?|smlal2?)$")
LINE = re.compile(r"\s*([0-9a-f]+):\s+(\S+)\s*(.*)")


def functions(object_file):
    """Each one's name, and its (address, operation, operands)."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(object_file)
        command = "aarch64-linux-gnu-objdump", "-d", "-C", "--no-show-raw-insn", file.name
        listing = subprocess.check_output(command, text=True)
    for name, body in re.findall(r"^[0-9a-f]+ <([^\n]*)>:\n(.*?)(?:\n\n|\Z)", listing, re.M | re.S):
        lines = filter(None, map(LINE.match, body.splitlines()))
        yield name, [(int(line[1], 16), line[2], line[3]) for line in lines]


def innermost_loops(code):
    spans = []
    for address, operation, operands in code:
        target = re.search(r"([0-9a-f]+) <", operands)
        if operation.startswith(("b.", "cb", "tb")) and target and int(target[1], 16) <= address:
            spans.append((int(target[1], 16), address))
    for first, last in spans:
        if not any(first <= a and b <= last and (a, b) != (first, last) for a, b in spans):
            yield [line for line in code if first <= line[0] <= last]


def count_loops(code):
    """Those with vector arithmetic, and those with scalar arithmetic alone."""
    vector = scalar = 0
    for loop in innermost_loops(code):
        kinds = {operands[0] for _, operation, operands in loop if ARITHMETIC.match(operation)}
        vector, scalar = vector + ("v" in kinds), scalar + (bool(kinds) and "v" not in kinds)
    return vector, scalar


def main(folder):
    counts = {}
    for path in folder.glob("*.kernel"):
        for name, code in functions(cache.read(path.stem, folder).object_file):
            counts[tuple(name.split("[")[0].split("::")[-2:])] = count_loops(code)
    failed = False
    for module, names in HOT.items():
        for name in names:
            vector, scalar = counts.get((module, name), (0, 0))
            good = vector >= max(scalar, 1)
            failed |= not good
            print(
                f"{module}.{name}: {vector} vector loops, {scalar} scalar", "" if good else "FAIL"
            )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
