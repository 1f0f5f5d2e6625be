"""The `nnedge` command."""

import io
import os
import pkgutil
import sys
from importlib import import_module

import typer

from nnedge.cli import commands
from nnedge.errors import Failure, InputError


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
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)
    try:
        app(prog_name="nnedge")
    except (InputError, Failure, OSError) as error:
        print(f"nnedge: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
