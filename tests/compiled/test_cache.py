import os
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import robaudio
from robaudio.compiled import cache, library, machine
from robaudio.compiled.definitions import describe, kind_of
from robaudio.compiled.structs import Struct

KERNELS = """from robaudio.compiled.jit import kernel, large_kernel
@large_kernel
def first() -> int:
    return {}
@large_kernel
def second() -> int:
    return 10
@kernel
def outer(x):
    return x * first() + second()
"""
REPORT = "import sys, kernels; print(kernels.outer(1), 'numba' in sys.modules)"


@pytest.fixture
def run(tmp_path):
    """Runs a kernel whose callee returns `value`; gives its result, and whether it was compiled."""

    def result(value, program=REPORT, **variables):
        (tmp_path / "kernels.py").write_text(KERNELS.format(value))
        own = {
            "NUMBA_CACHE_DIR": str(tmp_path),
            "PYTHONPATH": str(Path(robaudio.__file__).parents[1]),
        }
        command, environment = [sys.executable, "-B", "-c", program], os.environ | own | variables
        printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()
        return int(printed[0]), printed[1] == "True"

    return result


def test_the_cache_is_used_and_an_edit_recompiles_only_what_it_touches(run, tmp_path):
    assert [run(value) for value in (1, 1, 2)] == [(11, True), (11, False), (12, True)]
    names = sorted(path.name.split("_")[0] for path in tmp_path.rglob("*.kernel"))
    assert names == ["first", "first", "outer", "outer", "second"]


def test_files_damaged_by_a_power_cut_are_compiled_again(run, tmp_path):
    assert run(7) == (17, True)
    emptied, shortened, holed = tmp_path.rglob("*.kernel")
    emptied.write_bytes(b"")
    shortened.write_bytes(shortened.read_bytes()[:300])
    whole = holed.read_bytes()
    holed.write_bytes(whole[:200] + bytes(300) + whole[500:])
    assert [run(7), run(7)] == [(17, True), (17, False)]


def test_a_full_disk_and_a_helper_that_cannot_start_only_cost_time(run, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)); "
    assert run(2, full + "import sys; sys.executable = 'absent'; " + REPORT) == (12, True)
    assert not list(tmp_path.rglob("*.kernel"))


def test_sources_that_change_under_a_running_program_are_not_mixed_in(run):
    edited = KERNELS.replace("10", "20").format(2)
    edit = f"import kernels; open('kernels.py', 'w').write({edited!r}); "
    assert [run(1, edit + REPORT), run(1)] == [(11, True), (11, False)]


def test_portable_code_is_taken_on_any_cpu_and_native_code_on_its_own_alone(run):
    other = "import llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'generic'; "
    assert [run(1), run(1, other + REPORT)] == [(11, True), (11, True)]
    portable = run(2, **{machine.TARGET_VARIABLE: "portable"})
    assert [portable, run(2, other + REPORT)] == [(12, True), (12, False)]


def test_copies_of_the_package_share_the_users_cache_until_the_compiler_differs(run, tmp_path):
    def copy(name):
        package = tmp_path / name / "robaudio"
        shutil.copytree(
            Path(library.__file__).parent,
            package / "compiled",
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        return {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": "", **users}

    users = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    one, other = copy("one"), copy("other")
    for name in "one", "other":
        (tmp_path / name / "robaudio/__init__.py").touch()
    assert [run(1, **one), run(1, **other)] == [(11, True), (11, False)]
    with (tmp_path / "other/robaudio/compiled/compiler/emission.py").open("a") as file:
        file.write("# upgraded\n")
    assert run(1, **other) == (11, True)


def test_the_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_FILES", 2)
    for n in range(4):
        cache.keep(f"code{n}", cache.Code([], b"object"))
        os.utime(tmp_path / f"robaudio/code{n}.kernel", (n, n))
    assert sorted(path.stem for path in tmp_path.rglob("*.kernel")) == ["code2", "code3"]


SOURCE = """
import numpy as np
from robaudio.compiled.jit import inline, kernel
from robaudio.compiled.structs import Struct, pointer_cast
class State(Struct):
    count: int
state_at = pointer_cast(State)
GAIN, TABLE, PAIR = 0.5, np.arange(3000), (1, (2, 3))
settings.LIMIT = 7
@inline
def inner(x, offset=4):
    return np.float32(x * GAIN + TABLE[x] + PAIR[1][0] + settings.LIMIT + offset + 9)
@kernel
def outer(x):
    return inner(x) + state_at(x).count
"""


def fingerprint(source):
    scope = {"__name__": "example", "settings": types.ModuleType("settings")}
    exec(source, scope)
    return scope["outer"].fingerprint


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5", "0.25"),
        ("np.arange(3000)", "np.arange(3000) * (np.arange(3000) != 1500)"),
        ("np.arange(3000)", "np.arange(3000).view(float)"),
        ("(2, 3)", "(2.0, 3)"),
        ("LIMIT = 7", "LIMIT = 8"),
        ("offset=4", "offset=5"),
        ("+ 9", "+ 10"),
        ("+ 9", "- 9"),
        ("np.float32", "np.float64"),
        ("@inline", "@kernel"),
        ("count: int", "count: float"),
        ("count: int", "before: int\n    count: int"),
    ],
)
def test_all_that_a_callee_depends_on_is_in_the_fingerprint(old, new):
    assert fingerprint(SOURCE) == fingerprint("# moved\nUNUSED = 1\n" + SOURCE)
    assert fingerprint(SOURCE) != fingerprint(SOURCE.replace(old, new))


def test_arguments_that_need_other_code_are_told_apart():
    class Narrow(Struct):
        value: float

    class Wide(Struct):
        value: np.float64

    matrix, locked = np.zeros((4, 4), np.float32), np.zeros((4, 4), np.float32)
    locked.setflags(write=False)
    arguments = [1, True, 1.0, np.float32(1), Narrow(), Wide(), (1, 1), (1, 1.0), (1, (1,))]
    arguments += [matrix, locked, matrix.T, matrix[0], matrix.astype(float)]
    assert len({describe(kind_of(argument), {}) for argument in arguments}) == len(arguments)
