"""`robaudio compile`."""

import os
from typing import Annotated

import typer

from robaudio.cli.process import prepare_kernels
from robaudio.cli.terminal import say


def compile(
    portable: Annotated[
        bool,
        typer.Option(
            "--portable", help="For any 64-bit ARM or any x86 with AVX2, as an image needs."
        ),
    ] = False,
) -> None:
    """Compile for files and live audio now, so that no first start has to."""
    prepare_kernels()
    import numpy as np

    from robaudio.compiled import library, machine
    from robaudio.dsp.resampling import resample_array
    from robaudio.frontend import FrontEnd
    from robaudio.live.realtime.offline import load_live_kernels

    if portable:
        os.environ[machine.TARGET_VARIABLE] = "portable"
        machine.targets.cache_clear()
    FrontEnd().process(np.zeros((1, 2), np.float32))
    resample_array(np.zeros(1, np.float32), 48_000, 16_000)
    load_live_kernels()
    say(f"the kernels for {machine.targets()[0].cpu} are in {library.store_loaded()}")
