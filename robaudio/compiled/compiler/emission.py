"""From a job to its object file."""

import ctypes
from typing import Any

import llvmlite.binding as llvm
from numba.core import compiler_lock, sigutils

from robaudio.compiled.cache import Code
from robaudio.compiled.compiler import entries
from robaudio.compiled.compiler.translation import Job, called_parts, translate
from robaudio.compiled.definitions import Definition
from robaudio.compiled.machine import targets


def _reshape(
    _ndim: int, _shape: Any, _strides: Any, ndim: int, shape: Any, strides: Any, step: int, _: int
) -> int:
    """For `reshape`, which takes contiguous arrays only, and would call into numba's runtime."""
    for axis in range(ndim - 1, -1, -1):
        strides[axis] = step
        step *= shape[axis]
    return 1


_SIZES = "intp, CPointer(intp), CPointer(intp)"
_RESHAPE = Job(
    "numba_attempt_nocopy_reshape",
    Definition(_reshape, "inlined"),
    "c",
    f"intc({_SIZES}, {_SIZES}, intp, intc)",
)


def _texts(job: Job) -> tuple[str, list[str]]:
    """The name of the job's function, and the modules that hold it."""
    if job.caller == "kernel":
        name, _, texts = translate(job.definition, job.arguments)
        return name, texts
    if job.caller == "python":
        name, signature, texts = translate(
            job.definition, tuple(map(entries.numba_type, job.arguments))
        )
        return job.symbol, [entries.python_entry(job.symbol, name, signature), *texts]
    kinds, result = sigutils.normalize_signature(job.arguments)
    name, signature, texts = translate(job.definition, kinds)
    return job.symbol, [entries.c_entry(job.symbol, name, signature, result(*kinds)), *texts]


def _hide_all_but(symbol: str, module: llvm.ModuleRef, linkage: str) -> None:
    for value in (*module.functions, *module.global_variables):
        if value.name != symbol and not value.is_declaration:
            value.linkage = linkage


def optimised(job: Job) -> llvm.ModuleRef:
    target = targets()[0]
    machine, (name, texts) = target.machine(), _texts(job)
    if any(_RESHAPE.symbol in text for text in texts):
        texts += _texts(_RESHAPE)[1]
    module, *others = map(llvm.parse_assembly, dict.fromkeys(texts))
    for other in others:
        module.link_in(other)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.get_function(name).name = job.symbol
    # Were they internal already, LLVM would merge all that have one caller into one huge function.
    _hide_all_but(job.symbol, module, "linkonce_odr")
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    _hide_all_but(job.symbol, module, "internal")
    return module


def parts_called_by(module: llvm.ModuleRef) -> list[Job]:
    """All else that it needs must be there without numba, or loading it would end the process."""
    needed = [function.name for function in module.functions if function.is_declaration]
    for name in needed:
        if not (
            name in called_parts or name.startswith("llvm.") or hasattr(ctypes.pythonapi, name)
        ):
            raise TypeError(f"a kernel cannot use {name}, which is not in the C library")
    return [called_parts[name] for name in needed if name in called_parts]


def compile_job(job: Job) -> tuple[Code, list[Job]]:
    """Its code, and the parts that this calls."""
    with compiler_lock.global_compiler_lock:
        module = optimised(job)
        parts = parts_called_by(module)
        object_file = targets()[0].machine().emit_object(module)
    return Code([part.symbol for part in parts], object_file), parts


# Since 3.11, Python maps and unmaps 16 kB whenever calls cross the end of their frames' memory, as
# numba's do without end. A frame of half a megabyte gets a block with as much again to spare.
compile_job.__code__ = compile_job.__code__.replace(co_stacksize=1 << 16)
