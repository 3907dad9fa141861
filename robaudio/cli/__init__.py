"""The `robaudio` command. Each subcommand is the function of its name in the module of its name.

Those modules import numpy, numba and the like inside the function, so that `--help` is quick.
They raise ValueError or OSError with a line for the user, and `main` prints it. Below this layer,
messages name keywords in backticks, and `terminal.say` shows each as that parameter's flag.
"""

import gc
import importlib
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import robaudio
from robaudio.cli.terminal import Notices, describe, log, say, use_flags
from robaudio.files.outputs import discard

COMMANDS = (
    "demo",
    "enhance",
    "live",
    "separate",
    "devices",
    "doctor",
    "calibrate",
    "latency",
    "compile",
    "train",
)
INTERRUPTED = 130  # the shell's status for Ctrl-C


def _show_version(asked: bool) -> None:
    if asked:
        print(f"robaudio {robaudio.__version__}")
        raise typer.Exit


def _robaudio(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A real-time hearing front end for robots. Try `robaudio demo` first."""
    if context.invoked_subcommand is None:
        print(context.get_help())
        return
    parameters = context.command.commands[context.invoked_subcommand].params  # type: ignore[attr-defined]
    flags = {parameter.name: max(parameter.opts, key=len) for parameter in parameters}
    use_flags({name: flag for name, flag in flags.items() if flag.startswith("--")})


def _application() -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    application.callback(invoke_without_command=True)(_robaudio)
    for name in COMMANDS:
        module = importlib.import_module(f"robaudio.cli.{name}")
        application.command(cls=getattr(module, "Command", None))(getattr(module, name))
    return application


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    command = typer.main.get_command(_application())
    notices = Notices()
    log.addHandler(notices)
    try:
        words = list(sys.argv[1:] if arguments is None else arguments)
        with command.make_context("robaudio", words) as context:
            command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as request:
        return request.exit_code
    except BrokenPipeError:
        discard(sys.stdout)  # the reader has what it wanted
    except KeyboardInterrupt:
        return INTERRUPTED
    except typer.TyperException as error:
        say(f"{error.format_message()} (see --help)")
        return 2
    except (ValueError, OSError, MemoryError) as error:
        say(describe(error))
        return 1
    finally:
        log.removeHandler(notices)
    return 0


def run() -> int:
    """The program: `main`, in a process of its own."""
    gc.set_threshold(100_000)  # collections would be a tenth of a start, cold or warm
    status = main()
    gc.freeze()  # or leaving spends a fifth of a short run on numba's garbage
    return status
