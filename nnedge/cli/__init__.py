"""The `nnedge` command."""

import io
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from nnedge.cli import commands
from nnedge.errors import Failure, InputError


def _options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        from importlib import metadata

        print("nnedge", metadata.version("nnedge"))
        raise typer.Exit


def main() -> None:
    # Before NumPy loads. Its threads would spin on the cores that the scan needs, and gain nothing here.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a console without "°" must not stop control
    app = typer.Typer(
        help="A self-learning process controller. New here? Try `nnedge demo`.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(invoke_without_command=True)(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name, short_help=command.__doc__.splitlines()[0])(command)
    try:
        app(prog_name="nnedge")
    except (InputError, Failure, OSError) as error:
        print(f"nnedge: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
