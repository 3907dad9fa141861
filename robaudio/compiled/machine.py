"""The CPU that kernels are compiled for, and the loading of machine code into this process."""

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm

TARGET_VARIABLE = "ROBAUDIO_TARGET"  # "portable", or "TRIPLE CPU" for code that is only read
_X86_64_V3 = ("avx2", "bmi", "bmi2", "cx16", "f16c", "fma", "lzcnt", "movbe", "popcnt", "xsave")


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str = ""

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        addressing = "static" if self.triple.startswith("x86") else "default"
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, self.features, opt=3, reloc=addressing, jit=True
        )


def _native() -> Target:
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def _portable() -> Target:
    """Any 64-bit ARM; or an x86 with AVX2, where this one has it."""
    has_avx2 = all(map(llvm.get_host_cpu_features().get, _X86_64_V3))
    return Target(llvm.get_process_triple(), "x86-64-v3" if has_avx2 else "generic")


@functools.cache
def targets() -> list[Target]:
    """Those whose code may be loaded, best first. What is missing is compiled for the first."""
    chosen = os.environ.get(TARGET_VARIABLE)
    if not chosen:
        return [_native(), _portable()]
    return [_portable() if chosen == "portable" else Target(*chosen.split())]


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _native().machine())


def load(symbol: str, *objects: bytes) -> int:
    """Link object files with those loaded before, for good, and return a function's address."""
    for code in objects:
        _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return int(_engine().get_function_address(symbol))
