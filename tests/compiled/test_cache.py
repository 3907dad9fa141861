import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import robaudio
from robaudio.compiled import cache

CALLEE = "from robaudio.compiled.jit import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = """from robaudio.stage import inner
from robaudio.compiled.jit import kernel
@kernel
def outer(x):
    return x * inner()
"""
REPORT = "from robaudio.caller import outer; print(outer(1), len(outer.stats.cache_hits))"


@pytest.fixture
def run(tmp_path):
    """Runs a kernel whose callee returns `value`; gives its result and the cache's hits."""
    package = tmp_path / "robaudio"
    shutil.copytree(Path(robaudio.__file__).parent / "compiled", package / "compiled")
    (package / "stage").mkdir()
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def result_and_hits(value, program=REPORT):
        (package / "stage" / "__init__.py").write_text(CALLEE.format(value))
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    return result_and_hits


def test_the_cache_is_used_and_notices_an_edited_callee_or_another_fft_library(run, tmp_path):
    assert [run(value) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    (upgrade := tmp_path / "rocket_fft-99.dist-info").mkdir()
    (upgrade / "METADATA").write_text("Name: rocket-fft\nVersion: 99\n")
    assert run(2) == ["2", "0"]
    assert len(list(tmp_path.rglob("caller.outer*"))) == 1  # what is outdated is removed


def test_files_damaged_by_a_power_cut_are_compiled_again(run, tmp_path):
    program = """
from robaudio.caller import outer
import numpy as np
print(*(int(outer(kind(1))) for kind in (np.int8, np.int16, np.int32)), len(outer.stats.cache_hits))
"""
    assert run(7, program) == ["7", "7", "7", "0"]
    emptied, shortened, holed = tmp_path.rglob("caller.outer*")
    emptied.write_bytes(b"")
    shortened.write_bytes(shortened.read_bytes()[:1000])
    whole = holed.read_bytes()
    holed.write_bytes(whole[:1024] + bytes(1024) + whole[2048:])
    assert run(7, program) == ["7", "7", "7", "0"]
    assert run(7, program) == ["7", "7", "7", "3"]


def test_a_disk_that_fills_during_an_upgrade_never_brings_the_old_code_back(run):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert [run(1), run(2, full + REPORT), run(2)] == [["1", "0"], ["2", "0"], ["2", "0"]]


@pytest.mark.parametrize(
    ("statement", "edited"),
    [
        ("from robaudio.b.callee import f", "b/callee.py"),
        ("from robaudio.b import callee", "b/callee.py"),
        ("from robaudio.b import callee as other", "b/callee.py"),
        ("from robaudio.b import f", "b/__init__.py"),
        ("from robaudio.b import f", "b/behind.py"),
        ("from robaudio import b", "b/__init__.py"),
        ("from robaudio import b", "b/callee.py"),
        ("from robaudio import VALUE", "__init__.py"),
        ("from robaudio.b.callee import *", "b/callee.py"),
        ("from robaudio.b import *", "b/callee.py"),
        ("from robaudio.b import (\n    f,  # (see there)\n    callee,\n)", "b/callee.py"),
        ("from robaudio.b import f, \\\n    callee", "b/callee.py"),
        ("import robaudio.b.callee", "b/callee.py"),
        ("import math, robaudio.b.callee as callee", "b/callee.py"),
        ("from . import sibling", "a/sibling.py"),
        ("from .sibling import f", "a/sibling.py"),
        ("from ..b.callee import f", "b/callee.py"),
        ("if True:\n    from robaudio.b.callee import f", "b/callee.py"),
        ("if True: from robaudio.b.callee import f", "b/callee.py"),
        ("import math; from robaudio.b.callee import f", "b/callee.py"),
        ("from robaudio.b.callee import f; import math", "b/callee.py"),
        ("from robaudio.b.callee import f", None),
    ],
)
def test_every_kind_of_import_is_noticed(statement, edited, tmp_path, monkeypatch):
    package = tmp_path / "robaudio"
    monkeypatch.setattr(cache, "_PACKAGE", package)
    texts = dict.fromkeys(["__init__.py", "a/sibling.py", "b/callee.py", "b/behind.py"], "")
    texts |= {"a/caller.py": statement, "b/__init__.py": "from robaudio.b.behind import f\n"}
    for name, text in texts.items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
    before = cache.source_digest(package / "a/caller.py")
    with (package / (edited or "a/sibling.py")).open("a") as file:
        file.write("VALUE = 2\n")
    cache.source_digest.cache_clear()
    cache._read.cache_clear()
    assert (cache.source_digest(package / "a/caller.py") != before) == bool(edited)
