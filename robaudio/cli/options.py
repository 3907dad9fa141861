"""Options that several commands share, among them one for each field of `Settings`."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from robaudio.core.settings import Settings

Force = Annotated[bool, typer.Option("--force", help="Replace output files that exist.")]


def option(placeholder: str, meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar=placeholder, help=meaning)


def with_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `settings: Settings` parameter by options: those named, or all."""
    fields = [field for field in dataclasses.fields(Settings) if not names or field.name in names]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(context: typer.Context, **options: Any) -> None:
            values = {field.name: options.pop(field.name) for field in fields}
            sources = {
                name: getattr(context.get_parameter_source(name), "name", "") for name in values
            }
            settings = Settings(**{n: values[n] for n in values if sources[n] != "DEFAULT"})
            command(settings=settings, **options)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        context = inspect.Parameter(
            "context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context
        )
        parameters = [*own, context, *map(_parameter, fields)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def option_name(field: dataclasses.Field[Any]) -> str:
    return "--" + field.name.replace("_", "-")


def _parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    """Values stay text here, because `Settings` converts and checks them."""
    kind, is_switch = field.metadata["kind"], isinstance(field.default, bool)
    takes = f" Takes {kind.accepted}." if kind.placeholder == "NAME" else ""
    declared = typer.Option(
        option_name(field),
        metavar=kind.placeholder or None,
        help=field.metadata["meaning"] + takes,
        show_default=field.default is not None and not is_switch,
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[bool if is_switch else str | None, declared],
    )
