"""Compiling an entry and the parts that it lacks, on several cores."""

import contextlib
import gc
import os
import pickle
import queue
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from robaudio.compiled.cache import Code
from robaudio.compiled.compiler.emission import compile_job
from robaudio.compiled.compiler.translation import Job, part_job
from robaudio.compiled.library import gather

_MOST_CORES = 4  # each takes a quarter of a gigabyte
_Compiled = tuple[Code, list[Job]]


class _Helper:
    """Another Python that compiles parts. It is started by its first job."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, job: Job) -> _Compiled:
        try:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-c", f"import sys; sys.path = {sys.path}; {_SERVE}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            assert self._process.stdin and self._process.stdout
            pickle.dump(job, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.PickleError):
            self.close()
            return compile_job(job)  # which tells what is wrong, if the job is to blame

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()  # which closes the pipes, broken or not


_SERVE = f"from {__name__} import serve; serve()"


def serve() -> None:
    gc.disable()
    while True:
        job = pickle.load(sys.stdin.buffer)
        if job.symbol != part_job(job.definition, job.arguments).symbol:
            return  # the sources have changed since the parent imported them
        sys.stdout.buffer.write(pickle.dumps(compile_job(job)))
        sys.stdout.flush()


def build(entry: Job, keep: Callable[[str, Code], None]) -> dict[str, Code]:
    """The entry and all parts below it, by symbol. `keep` gets each that had to be compiled."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    helpers = [_Helper() for _ in range(min(cores, _MOST_CORES) - 1)]
    idle = queue.LifoQueue[Callable[[Job], _Compiled]]()
    for helper in helpers:
        idle.put(helper)
    idle.put(compile_job)

    def run(job: Job) -> tuple[Job, Code, list[Job]]:
        compiler = idle.get()
        try:
            return job, *compiler(job)
        finally:
            idle.put(compiler)

    codes, begun = dict[str, Code](), {entry.symbol}
    with contextlib.ExitStack() as stack:
        for helper in helpers:
            stack.callback(helper.close)
        pool = ThreadPoolExecutor(len(helpers) + 1)
        stack.callback(pool.shutdown, cancel_futures=True)
        running = {pool.submit(run, entry)}
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for job, code, parts in (future.result() for future in finished):
                codes[job.symbol] = code
                keep(job.symbol, code)
                for part in sorted(parts, key=lambda part: -part.definition.size):
                    if part.symbol not in begun:
                        begun.add(part.symbol)
                        if ready := gather(part.symbol):
                            codes.update(ready)
                        else:
                            running.add(pool.submit(run, part))
    return codes
